import json
import shlex
from urllib.parse import quote

import pytest

from envdoctor.model.diagnosis import Diagnosis
from envdoctor.model.finding import Finding, Severity
from envdoctor.model.shell import Command, command
from envdoctor.redact.output import safe, safe_part
from envdoctor.render.json import as_object

RANDOM = "Xk3f9QzLm2Pq7RtVw1Yb8Nc4"


def after(*fix, env=None):
    finding = Finding(Severity.ERROR, subject="x", summary=" ".join(fix), fix=fix, id="gpu.hidden")
    return as_object(safe(Diagnosis((finding,)), env))["findings"][0]


def test_a_folder_with_a_random_name_stays_in_a_command_that_needs_it():
    typed = command(f"/srv/{RANDOM}/bin/python", "-m", "pip", "install", "tiktoken==0.7")

    assert after(typed)["commands"] == [typed]
    assert RANDOM not in json.dumps(after(f"Look at /srv/{RANDOM}/bin/python."))


def test_commands_that_lost_a_secret_are_not_offered_to_be_typed():
    found = after(Command("pip uninstall x"), Command("pip install -i https://a:hunter2@b.org x"))

    assert found["commands"] == []
    assert found["fix"][1] == "pip install -i https://REDACTED@b.org x"
    assert "Put it back" in found["fix"][2]


def test_an_id_stays_whatever_a_password_is():
    assert after("x", env={"PASSWORD": "gpu.hidden"})["id"] == "gpu.hidden"


@pytest.mark.parametrize("spell", [shlex.quote, repr, json.dumps, quote, lambda s: s[:12] + "..."])
def test_a_variables_secret_goes_though_it_was_quoted_or_cut(spell):
    secret = "marzipan's\\é#\"liquorice"

    clean = safe(f"it said {spell(secret)}", {"DB_PASSWORD": secret})

    assert "marzipan" not in clean and "liquorice" not in clean


@pytest.mark.parametrize("secret", ["--password zzzzzzzzzzzz", "https://a:zzzzzzzzzzzz@b.org"])
def test_no_cut_of_a_long_line_leaves_a_piece_of_a_secret(secret):
    for gap in range(20, 60):
        line = f"{'. ' * 5000}{secret} {'.' * gap}FAULT{'.' * gap} {secret}{' .' * 5000}"

        part = safe_part(line, line.index("FAULT"), 100)

        assert "FAULT" in part and "z" not in part and len(part) == 106


def test_a_short_line_is_quoted_whole():
    assert safe_part("out of memory", 7, 100) == "out of memory"


@pytest.mark.parametrize(
    "line",
    [
        "DB_PW=zebraSEC ./train",
        "NCCL_PIN=998877 ./train",
        "mysql -pzebraSEC",
        "mysqldump -h db -u root -p'zebraSEC' runs",
        "wandb login zebraSEC",
        "wandb login --relogin --host https://example.org zebraSEC",
        "huggingface-cli login --token zebraSEC",
        "docker login -p zebraSEC",
        "podman login example.org -u me -p=zebraSEC",
        "sshpass -p zebraSEC ssh gpu07",
        "Command '['docker', 'login', '-u', 'me', '-p', 'zebraSEC']' returned non-zero",
        "Command '['wandb', 'login', 'zebraSEC']' returned non-zero",
        "Command '['curl', '-u', 'me:zebraSEC', 'https://example.org']' returned non-zero",
        "aws configure set aws_secret_access_key zebraSEC",
        "npm config set //example.org/:_authToken zebraSEC",
        "Command '['git', 'config', '--global', 'github.token', 'zebraSEC']' returned non-zero",
        "dvc remote modify --local store password zebraSEC",
    ],
)
def test_a_password_on_a_command_line_is_hidden(line):
    assert safe(line) == line.replace("zebraSEC", "REDACTED").replace("998877", "REDACTED")


@pytest.mark.parametrize(
    "line",
    [
        "mysql -u root -p runs",
        "mysql -P3306 --port 3306; mkdir -pv out",
        "g++ -I/usr/include/mysql -pthread -pipe a.cc",
        "wandb login failed; run `wandb login` first, or wandb login --relogin",
        "docker login example.org && docker run -p 8080:80 image",
        "srun -w login -p gpu hostname",
        "Command '['docker', 'run', '-u', '1000:1000', 'image']' returned non-zero",
        "aws configure set region eu-west-1; git config credential.helper store",
        "the config has no token set, and config for auth.token is None",
        "I_MPI_PIN=1 NCCL_PIN_MEMORY=1 GOMP_SPIN=10000",
    ],
)
def test_a_command_without_a_password_is_unchanged(line):
    assert safe(line) == line


def test_pins_and_commits_in_a_command_are_no_secrets():
    commit = "3f786850e387550fdab836ed7e6dc881de23001b"
    kept = f"pip install google-auth==2.38.0 git+ssh://git@example.org/a/b@{commit}"
    assert safe(kept) == kept
    assert commit not in safe(f"git+https://{commit}@example.org/a/b")
