"""The `recon` command, under the name that NeuS's users know."""

from recon.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
