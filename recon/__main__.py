"""For `python -m recon` and `torchrun -m recon`."""

from recon.cli.main import main

raise SystemExit(main())
