"""Confs, and the settings that they give."""

import socket
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recon.cli.flags import parse_flags
from recon.config.confs import PACKAGED, find_conf, read_conf
from recon.config.settings import GeneralSettings, Request, Settings, conf_text, entries_of, settings_from
from recon.errors import InputError


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("confs") / "my.conf"

    def read_text(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return settings_from(read_conf(path))

    return read_text


@pytest.mark.parametrize("path", sorted(PACKAGED.rglob("*.conf")), ids=lambda path: path.stem)
def test_every_packaged_conf_is_found_by_name_and_valid(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = path.relative_to(PACKAGED)
    assert find_conf(name.with_suffix("")) == find_conf(f"confs/{name}") == path
    settings_from(read_conf(path))


def test_the_default_conf_says_what_the_code_would_do_anyway():
    assert settings_from(read_conf(find_conf("pet_peps"))) == Settings()


def test_a_conf_as_neus_and_windows_write_it(read):
    text = """general {
        base_exp_dir = ./exp/CASE_NAME/wmask
        recording = [
            ./,
            ./models
        ]
    }
    dataset { data_dir = ./public_data/CASE_NAME/, object_cameras_name = cameras_sphere.npz }
    train { learning_rate = 5e-4, exposure = False }  // naïve
    """
    found = read(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert found.general.base_exp_dir == "./exp/CASE_NAME/wmask"
    assert (found.train.learning_rate, found.train.exposure) == (5e-4, False)


def test_flags_win_over_set_and_set_over_the_conf_and_the_conf_over_its_includes(tmp_path):
    (tmp_path / "base.conf").write_text("train { seed = 1, end_iter = 1, batch_size = 100, save_freq = 1 }")
    (conf := tmp_path / "my.conf").write_text(
        'include "base.conf"\ntrain { seed = 2, end_iter = 2, batch_size = 200 }\ncase = [a, 7]'
    )
    flags = parse_flags(["--conf", str(conf), "--set", "train.seed=3", "--set", "train.end_iter=3", "--seed", "4"])
    found = Request.of(flags.conf, flags.entries, flags.overrides).settings({"train.save_freq": 9, "train.val_freq": 9})
    train = found.train
    assert (train.seed, train.end_iter, train.batch_size, train.save_freq, train.val_freq) == (4, 3, 200, 1, 9)
    assert (flags.case, found.general.base_exp_dir) == (["a", "7"], "exp/CASE_NAME/my")


@pytest.mark.parametrize(
    ("name", "sizes", "steps"), [("fast", [24, 48, 112], 400), ("quality", [32, 64, 128, 256, 384], 5000)]
)
def test_a_run_keeps_what_an_earlier_releases_conf_gave_it(tmp_path, name, sizes, steps):
    (conf := tmp_path / "my.conf").write_text(f'include "{name}.conf"\ntrain.rays_per_pixel = 1')
    request = Request.of(conf, read_conf(conf), {})
    kept, new = request.settings({"model.encoder.resolutions": sizes, "train.rays_per_pixel": 0.2}), request.settings()
    assert (list(kept.model.encoder.resolutions), kept.train.most_steps) == (sizes, steps)
    assert kept.train.rays_per_pixel == 1 and new.train.most_steps != steps
    assert request.settings(dict(entries_of(new))) == new


@pytest.mark.parametrize("form", ['"{}"', 'url("{}")', 'required("{}")', 'required(url("{}"))', 'file("{}")'])
def test_a_conf_never_reaches_the_network(read, form):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        socket.setdefaulttimeout(2)  # so that a fetch fails this test instead of hanging it
        try:
            with pytest.raises(InputError):
                read("include " + form.format(f"http://127.0.0.1:{server.getsockname()[1]}/more.conf"))
        finally:
            socket.setdefaulttimeout(None)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('include "absent.conf"', "absent.conf was not found"),
        ('include "my.conf"', "includes itself"),
        ('include package("json:x.conf")', "only local files"),
        ("train { seed = 1", "my.conf cannot be read"),
        ("train.seed = ${absent}", "my.conf cannot be read"),
        ("train.seed = 1".encode("utf-16"), "UTF-8"),
        ("[1, 2]", "holds a list"),
        ("train = 5", "train is not a setting"),
        ("train.seed = 1.5", "train.seed is 1.5"),
        ("dataset.format = cube", "dataset.format is 'cube'"),
        ("#" * 100_000, "too large"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_conf_is_explained(read, text, said):
    with pytest.raises(InputError, match=said):
        read(text)


@settings(max_examples=15)
@given(st.text(st.characters(exclude_categories=["C"])) | st.just('C:\\new\\"a"${b}#//'), st.floats(1e-12, 1))
def test_recorded_settings_read_back_the_same(read, folder, rate):
    written = Settings(GeneralSettings(folder), train=replace(Settings().train, learning_rate=rate))
    assert read(conf_text(written)) == written


PIECES = [
    "train",
    "seed",
    "blur",
    ".",
    "{",
    "}",
    "[",
    "]",
    "=",
    "+=",
    ":",
    ",",
    "\n",
    " ",
    '"',
    "1",
    "1e999",
    "5 s",
    "null",
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from([*PIECES, "${train}", "${?x}", "include", "train.blur=", "train.seed="]), max_size=12))
def test_any_text_gives_settings_or_a_message(read, pieces):
    try:
        assert isinstance(read("".join(pieces)), Settings)
    except InputError as error:
        assert str(error)
