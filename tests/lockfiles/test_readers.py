"""Each kind of file as people save it, and as they break it."""

import random

import pytest
from packaging.markers import Marker, default_environment
from support.build import write
from support.lock_seeds import ENVIRONMENT, FILES

from envdoctor.host import Host
from envdoctor.lockfiles.kinds import kind_of
from envdoctor.lockfiles.markers import Markers
from envdoctor.lockfiles.sources import parse_want
from envdoctor.model.errors import InputError
from envdoctor.model.target import Target
from envdoctor.probes.python.locks import compared
from envdoctor.targets.locks import as_lock

SAVED_AS = {
    "plain": str.encode,
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "Latin-1": lambda text: f"# f\xfcr sp\xe4ter\n\n{text}".encode("latin-1"),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(name, content, **env):
        write(tmp_path / "pyproject.toml", FILES["pyproject.toml"])
        write(tmp_path / name).write_bytes(content if type(content) is bytes else content.encode())
        target = Target(env, cwd="/", locks=(f"/{name}",))
        return compared(Host(tmp_path), target, *ENVIRONMENT).locks[0]

    return read


def differing(lock):
    return [each.name for each in lock.differences]


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("name", FILES)
def test_a_file_reads_the_same_however_it_is_saved_or_named(read, name, saved):
    lock = read("copy", SAVED_AS[saved](FILES[name]))
    assert (lock.kind, lock.compared) == (read(name, FILES[name]).kind, 2)
    assert differing(lock) == ["two"] and not lock.unverified


@pytest.mark.parametrize(
    ("name", "good", "bad", "line", "said"),
    [
        ("requirements.txt", "two>=1,<2", "two=1.2", 6, "Write =="),
        ("requirements.txt", "-f wheels", "--wheels", 3, "no option '--wheels'"),
        ("requirements.txt", "-f wheels", "-r", 3, "needs a value"),
        ("requirements.txt", "-f wheels", "-r gone.txt", 3, "gone.txt"),
        ("requirements.txt", "-f wheels", "<<<<<<< HEAD", 3, "merge conflict"),
        ("pyproject.toml", '"five"', '"five 2"', 9, "not a requirement"),
        ("pyproject.toml", '= "lint"', '= "lnt"', 9, "no group"),
        ("pyproject.toml", ">=3.8", "3.8+", 3, "not a range"),
        ("pyproject.toml", "^1.2", "^one", 14, "not a range"),
        ("pyproject.toml", "lint = []", "lint = [", 11, "not valid TOML"),
        ("pylock.toml", '"1.0"\ncreated', '"2.0"\ncreated', 1, "not 1.x"),
        ("pylock.toml", "'x' in extras", "x in", 16, "not a marker"),
        ("uv.lock", '"two"\nversion = "1.0"', '"two"\nversion = 1.0', 19, "in place of text"),
        ("pylock.toml", 'name = "two"', 'name = "--two"', 10, "not the name of a package"),
        ("pylock.toml", "extras = ", "extras\xa0= ", 4, "no-break space"),
        ("uv.lock", '{ name = "two"', '{ name = "2"', 16, "not in the file"),
        ("poetry.lock", "[metadata]", "[metadata", 15, "not valid TOML"),
        ("environment.yml", "  - pip:", "\t- pip:", 7, "not valid YAML"),
        ("environment.yml", "five >=1", "five ?1", 6, "not a conda package"),
        ("environment.yml", "two<2", "two=2", 8, "Write =="),
        ("environment.yml", "- pip:", "- pipx:", 8, "not pip or a selector"),
    ],
)
def test_a_malformed_file_gets_its_line(read, name, good, bad, line, said):
    assert good in FILES[name]
    with pytest.raises(InputError, match=f"^/{name}, line {line}: ") as error:
        read(name, FILES[name].replace(good, bad))
    assert said in str(error.value)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("A_b[X, y] (>=1, <2)", {"name": "a-b", "specifier": ">=1,<2", "extras": ("x", "y")}),
        (
            "a@git+ssh://git@host/o/a.git@v1",
            {"url": "git+ssh://git@host/o/a.git", "revision": "v1"},
        ),
        ("git+https://host/o/a@feature/x#egg=a[b]", {"name": "a", "revision": "feature/x"}),
        (
            "https://host/torch-2.5.1%2Bcu124-cp311-cp311-linux_x86_64.whl",
            {"version": "2.5.1+cu124"},
        ),
        ("https://host/o/a/archive/main.zip", {"name": "", "version": ""}),
        (
            "dist/my-pkg-1.0.tar.gz ; os_name == 'nt'",
            {"name": "my-pkg", "marker": 'os_name == "nt"'},
        ),
        (".[dev]", {"url": ".", "extras": ("dev",)}),
        ("a @ file:///C:/ci/a_1/work", {"name": "a", "version": ""}),
    ],
)
def test_the_forms_of_a_requirement(line, expected):
    assert parse_want(line, paths=True)._asdict().items() >= expected.items()


def test_what_cannot_be_read_is_said_and_variables_are_filled_in(read):
    text = "one\n-c https://user:hunter2@host/limits.txt\n${SECOND}\n"
    include, variable = read("requirements.txt", text).unverified
    assert "line 3 uses a variable" in variable
    assert include == "requirements.txt, line 2 includes host/limits.txt, which is not fetched"
    assert differing(read("requirements.txt", text, SECOND="two==1")) == ["two"]


def test_dynamic_dependencies_come_from_their_file_or_are_unknown(read, tmp_path):
    text = '[project]\nname = "app"\ndynamic = ["dependencies"]\n'
    assert read("other.toml", text).unverified
    write(tmp_path / "needs.txt", "two<2\n")
    text += '[tool.setuptools.dynamic]\ndependencies = { file = ["needs.txt"] }\n'
    assert differing(read("other.toml", text)) == ["two"]


def test_a_file_that_another_names_with_c_binds_only_what_is_installed(read, tmp_path):
    assert differing(read("pins.txt", "two==1\nnine==1\n")) == ["two", "nine"]
    write(tmp_path / "requirements.txt", "-c pins.txt\n")
    assert differing(read("pins.txt", "two==1\nnine==1\n")) == ["two"]


@pytest.mark.parametrize(
    "text",
    [
        "hello\n",
        "Collecting numpy==2.0\nERROR: No matching distribution found\nnumpy==2.0\n",
        'Traceback (most recent call last):\n  File "a.py", line 1\nKeyError\n',
        '[package]\nname = "crate"\n[dependencies]\nserde = "1"\n',
        "INPUT(libc.so.6)\n",
    ],
)
def test_other_text_is_no_lock_file(text):
    assert not kind_of("out.txt", text)


def test_a_mistyped_pin_gets_its_line_whatever_the_file_is_called(read):
    with pytest.raises(InputError, match="line 2"):
        read("dev.txt", "six\nrequests=2.0\n")


def test_a_format_that_is_not_read_names_its_export(read):
    with pytest.raises(InputError, match="pipenv requirements"):
        read("Pipfile.lock", '{\n  "_meta": {}\n}\n')


def test_input_past_a_limit_is_refused(read, tmp_path):
    for number in range(201):
        write(tmp_path / f"{number}.txt", f"-r {number + 1}.txt\n")
    with pytest.raises(InputError, match="limit is 200 included"):
        read("requirements.txt", "-r 0.txt\n")
    with pytest.raises(InputError, match="limit is 50,000"):
        read("requirements.txt", "--pre\n" * 50_001)
    with pytest.raises(InputError, match="256 KiB"):
        read("environment.yml", "dependencies:\n" + "- a\n" * 70_000)


def test_markers_with_extras_mean_what_they_mean_to_packaging():
    chance, markers = random.Random(3), Markers(default_environment())
    tests = ["extra == 'A_b'", '"c" != extra', "os_name=='posix'", "'(or)' not in sys_platform"]

    def marker(depth):
        if not depth or chance.random() < 0.3:
            return chance.choice(tests)
        first, *rest = (marker(depth - 1) for _ in range(chance.randint(1, 3)))
        return f"({first}{''.join(chance.choice([' and ', ' or ']) + each for each in rest)})"

    for text in (marker(3) for _ in range(200)):
        for extra in ("a-b", "c"):
            assert markers.hold(text, [extra]) == Marker(text).evaluate({"extra": extra}), text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pylock.toml", 'lock-version = "1.0"\n[[package]]\nname = "two"\nversion = "1"\n'),
        ("uv.lock", 'version = 1\n[[package]]\nname = "two"\nversion = "1"\n'),
    ],
)
def test_a_lock_that_gives_nothing_to_compare_is_not_verified(read, name, text):
    lock = read(name, text)
    assert lock.compared == 0 and name in lock.unverified[0]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
@pytest.mark.parametrize(
    ("text", "is_lock"),
    [
        ("two==1 # f\xfcr sp\xe4ter\n", True),
        ("caf\xe9==1\n", True),
        ("two\xa0==\xa01\n", True),
        ("one\xa0# caf\xe9\ntwo\xa0\n", True),
        ("Die Datei fehlt: \xdcbung 2\nFehler\xa0: zu gro\xdf\n", False),
    ],
)
def test_latin_1_outside_a_comment_does_not_hide_what_a_file_is(tmp_path, text, is_lock, encoding):
    (tmp_path / "deps.txt").write_bytes(text.encode(encoding))
    assert bool(as_lock(Host(tmp_path), "/deps.txt")) == is_lock


def test_a_byte_that_is_not_utf_8_is_named_with_its_line(read):
    with pytest.raises(InputError, match="line 2: .*UTF-8"):
        read("deps.txt", b"one\ntwo\xa0==1\n")
