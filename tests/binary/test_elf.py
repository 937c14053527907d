import io
import random
import subprocess

import pytest
from elftools.elf.elffile import ELFFile
from elftools.elf.hash import GNUHashTable
from support.build import executable, library
from support.parts import system_library

from envdoctor.binary import elf_symbols
from envdoctor.binary.elf import Elf
from envdoctor.binary.elf_hash import gnu_hash
from envdoctor.binary.ldcache import read_cache
from envdoctor.binary.reading import Malformed

CODE = 'int puts(const char *); int count = 1; int greet(void) { return puts(""); }'


def defined_among(elf, stream, names):
    found = elf_symbols.Exports(elf, stream).find(name.encode() for name in names)
    return {name.decode() for name, _, _ in found}


def read_everything(raw):
    stream = io.BytesIO(raw)
    elf = Elf(stream)
    for section in elf.sections(stream).values():
        elf.notes(stream, *section)
    elf_symbols.version_definitions(elf, stream)
    defined_among(elf, stream, ["greet", "count", "other"])
    return elf_symbols.imports(elf, stream)


@pytest.mark.parametrize("name", ["libstdc++.so.6", "libc.so.6", "libgomp.so.1"])
def test_dynamic_section_and_symbols_agree_with_pyelftools(name):
    with open(system_library(name), "rb") as stream:
        oracle = ELFFile(stream)
        tags = list(oracle.get_section_by_name(".dynamic").iter_tags())
        symbols = [
            each for each in oracle.get_section_by_name(".dynsym").iter_symbols() if each.name
        ]
        defined = {each.name for each in symbols if each["st_shndx"] != "SHN_UNDEF"}
        required = {
            each.name
            for each in symbols
            if each["st_shndx"] == "SHN_UNDEF" and each["st_info"]["bind"] != "STB_WEAK"
        }
        elf = Elf(stream)

        assert elf.needed == [tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"]
        assert elf.soname == name
        assert not elf.is_program
        assert {each.name for each in elf_symbols.imports(elf, stream)} == required
        assert defined_among(elf, stream, defined | required) == defined


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_both_hash_tables_find_definitions_and_imports(style, tmp_path):
    with library(tmp_path / "libx.so", CODE, f"-Wl,--hash-style={style}").open("rb") as stream:
        elf = Elf(stream)
        found = defined_among(elf, stream, ["greet", "count", "puts", "absent"])
        assert found == {"greet", "count"}
        assert [each.name for each in elf_symbols.imports(elf, stream)] == ["puts"]


def test_a_variable_that_a_program_copies_is_an_import(tmp_path):
    provider = library(tmp_path / "libx.so", CODE)
    program = executable(
        tmp_path / "app", "extern int count; int main() { return count; }", provider
    )
    assert ("count", True) in [(s.name, s.is_data) for s in read_everything(program.read_bytes())]


def test_damaged_files_raise_only_malformed(tmp_path):
    raw = library(tmp_path / "libx.so", CODE, "-Wl,--default-symver").read_bytes()
    rng, refused = random.Random(0), 0
    for _ in range(3000):
        mutant = bytearray(raw[: rng.choice([len(raw)] * 9 + [rng.randrange(len(raw))])])
        for _ in range(rng.randint(1, 8) if mutant else 0):
            mutant[rng.randrange(min(len(mutant), rng.choice([1500, len(raw)])))] = rng.choice(
                [0, 255, 7]
            )
        try:
            read_everything(bytes(mutant))
        except Malformed:
            refused += 1
    assert 0 < refused < 3000


@pytest.fixture(params=["new", "compat", "old"])
def cache(request, tmp_path):
    for folder in ("opt/a", "opt/b"):
        library(tmp_path / folder / "libx.so.1")
    library(tmp_path / "opt/a/liby.so.2.0", soname="liby.so.2")
    if request.param == "new":
        library(tmp_path / "opt/b/glibc-hwcaps/x86-64-v3/libx.so.1")
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/ld.so.conf").write_text("/opt/a\n/opt/b\n")
    subprocess.run(["/sbin/ldconfig", "-r", tmp_path, "-c", request.param], check=True)
    return tmp_path / "etc/ld.so.cache"


def test_each_cache_format_reads_as_ldconfig_prints_it(cache):
    printed = subprocess.check_output(["/sbin/ldconfig", "-p", "-C", cache], text=True)
    rows = [line.split() for line in printed.splitlines() if "=>" in line]

    entries = read_cache(cache.read_bytes())

    assert [(entry.name, entry.path) for entry in entries] == [(row[0], row[-1]) for row in rows]
    assert [bool(entry.hwcaps) for entry in entries] == ["hwcaps" in row[-1] for row in rows]


def test_damaged_caches_raise_only_malformed(cache):
    raw, rng, refused = cache.read_bytes(), random.Random(0), 0
    for _ in range(1000):
        mutant = bytearray(raw[: rng.choice([len(raw), rng.randrange(1, len(raw))])])
        mutant[rng.randrange(len(mutant))] = rng.randrange(256)
        try:
            read_cache(bytes(mutant))
        except Malformed:
            refused += 1
    assert 0 < refused < 1000


@pytest.mark.parametrize(
    "flags", [(), ("-m32", "-nostdlib"), ("-Wl,--hash-style=sysv",)], ids=["64", "32", "sysv"]
)
def test_imports_and_exports_are_whole_wherever_their_names_lie(flags, tmp_path):
    rng = random.Random(3)
    names = {rng.choice(["_Z", "f"]) + str(n) + "x" * rng.randrange(700) for n in range(200)}
    code = "".join(f"void {name}(void); void *use{name} = {name};" for name in sorted(names))
    with library(tmp_path / "libx.so", code, *flags).open("rb") as stream:
        elf = Elf(stream)
        assert {each.name for each in elf_symbols.imports(elf, stream)} == names
        (imported,) = elf_symbols.imported_names(elf, stream).values()
        assert imported == {name.encode() for name in names}
        exported = set(elf_symbols.Exports(elf, stream).names())
        assert exported == {b"use" + name for name in imported}


@pytest.mark.parametrize("flags", [(), ("-Wl,--hash-style=sysv",)], ids=["gnu", "sysv"])
def test_a_few_names_are_found_without_reading_a_large_table(flags, tmp_path):
    names = [f"f{n}{'x' * 4000}".encode() for n in range(400)]
    code = "".join(f"int {name.decode()} = 1;" for name in names)
    with library(tmp_path / "libx.so", code, *flags).open("rb") as stream:
        elf = Elf(stream)
        whole = list(elf_symbols.Exports(elf, stream).find(names))
        exports = elf_symbols.Exports(elf, stream)

        assert [each for name in names for each in exports.find([name, name[:-1]])] == whole
        assert len(whole) == len(names) and not exports._whole


def test_version_tables_longer_than_a_page_are_read_whole(tmp_path):
    numbers = range(400)
    script = tmp_path / "versions"
    script.write_text("".join(f"V_{n} {{ global: f{n}; }};" for n in numbers))
    code = "".join(f"void f{n}(void) {{}}" for n in numbers)
    provider = library(tmp_path / "libmany.so", code, f"-Wl,--version-script={script}")
    calls = "".join(f"void f{n}(void); void g{n}(void) {{ f{n}(); }}" for n in numbers)
    user = library(tmp_path / "libuser.so", calls, provider)

    with open(provider, "rb") as stream:
        defined = elf_symbols.version_definitions(Elf(stream), stream)
    with open(user, "rb") as stream:
        wanted = {each.name: each.need.name for each in elf_symbols.imports(Elf(stream), stream)}

    assert list(defined.values()) == ["libmany.so", *(f"V_{n}" for n in numbers)]
    assert wanted == {f"f{n}": f"V_{n}" for n in numbers}


@pytest.mark.parametrize("length", [0, 1, 60, 511, 512, 513, 5000])
def test_the_gnu_hash_agrees_with_pyelftools(length):
    name = random.Random(length).randbytes(length)
    assert gnu_hash(name) == GNUHashTable.gnu_hash(name)
