"""A real HTTP server on loopback."""

import http.server
import re
import threading
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import fsspec
import pytest
import torch

import checkpoint_doctor as doctor
from checkpoint_doctor.files import remote
from tests.support.files import load_sharded, read, save, save_sharded, transposed, write
from tests.support.judge import assert_same, assert_same_tensors, problems


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer(with_body=False)

    def do_GET(self):
        self.answer(with_body=True)

    def answer(self, with_body):
        server, path = self.server, Path(unquote(urlsplit(self.path).path[1:]))
        server.requests += 1
        server.paths |= {self.path}
        if path.is_dir() and server.link:
            self.list_folder(path, with_body)
            return
        status = server.fails(server.requests) or (0 if path.is_file() else 404)
        if status:
            self.send_error(status)
            return
        data = path.read_bytes()
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.send_response(206 if wanted and server.ranges else 200)
        if wanted and server.ranges:
            self.send_header("Content-Range", f"bytes {wanted[1]}-{wanted[2]}/{len(data)}")
            data = data[int(wanted[1]) : int(wanted[2]) + 1]
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        if with_body:
            server.sent_bytes += len(data)
            server.send(self.wfile, data[: server.most_bytes])

    def list_folder(self, path, with_body):
        parts = urlsplit(self.path)
        if not parts.path.endswith("/"):
            self.send_response(301)
            self.send_header("Location", f"{parts.path}/")
            self.end_headers()
            return
        links = ["../", "/", "?C=N;O=D", "//[", *map(self.server.link, path.iterdir())]
        self.send_response(200)
        self.end_headers()
        if with_body:
            self.wfile.write("".join(f'<a href="{link}">x</a>' for link in links).encode())

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    ranges, most_bytes, requests, sent_bytes = True, None, 0, 0
    paths, link = frozenset(), None

    def fails(self, _number):
        return None

    def send(self, stream, data):
        stream.write(data)

    def handle_error(self, *_):
        """A client may hang up on a body that it does not want."""

    def url(self, name):
        return f"http://reader:hunter2@127.0.0.1:{self.server_port}/{name}?signature=s3cret"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


@pytest.mark.parametrize("name", ["in.pt", "in.safetensors"])
def test_fast_takes_a_few_requests_and_under_one_percent(server, name):
    save({f"layers.{number}.weight": torch.ones(500, 500) for number in range(40)}, name)
    report = doctor.inspect(server.url(name), fast=True)
    assert report.files[0].tensors == doctor.inspect(name).files[0].tensors
    assert server.requests < 10
    assert server.sent_bytes < len(read(name)) / 100


@pytest.mark.parametrize("ranges", [True, False])
def test_a_remote_file_is_repaired_with_or_without_ranges(server, ranges):
    server.ranges = ranges
    state = {"w": torch.randn(900, 700).t(), "b": torch.randn(50_000)}
    assert doctor.fix(server.url(save(state)), "out.pt").ok
    assert_same(state, torch.load("out.pt"))


def test_shards_are_found_beside_their_index(server):
    index = save_sharded(transposed(), "mon modèle", ".bin")
    assert problems(doctor.check(server.url(index))) == ["non-contiguous"]


def test_errors_that_pass_are_retried(server):
    server.fails = lambda number: 503 if number % 3 else None
    assert problems(doctor.inspect(server.url(save(transposed())))) == ["non-contiguous"]


@pytest.mark.parametrize(("status", "attempts"), [(503, remote.ATTEMPTS), (403, 1), (404, 1)])
def test_retries_are_bounded_and_credentials_stay_out(cli, server, status, attempts):
    server.fails = lambda _: status
    result = cli("inspect", server.url(save(transposed())), "--debug")
    assert result.status == 2
    # fsspec follows a failed HEAD with a GET.
    assert server.requests == 2 * attempts
    assert not re.search("hunter2|s3cret", result.said)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_short_read_is_an_error_and_no_verdict(cli, server, ranges):
    server.ranges, server.most_bytes = ranges, 500
    result = cli("inspect", server.url(save(transposed())))
    assert (result.status, result.out) == (2, "")
    assert "the request failed" in result.said


@pytest.mark.parametrize("name", ["text", "json", "sarif", "github", "junit", "markdown"])
def test_credentials_reach_no_report(cli, server, name):
    result = cli("check", server.url(save(transposed(), "my model.pt")), "--format", name)
    assert result.status == 1
    assert not re.search("reader:|hunter2|s3cret", result.said)


def test_a_signed_query_is_sent_as_it_is_spelt(server):
    assert doctor.inspect(server.url(save({"w": torch.ones(1)}, "é 1.pt")) + "%2F%3A").ok
    assert server.paths == {"/%C3%A9%201.pt?signature=s3cret%2F%3A"}


def test_shards_are_repaired_from_a_server_that_lists_no_folders(server):
    state = transposed()
    assert doctor.fix(server.url(save_sharded(state, suffix=".bin")), "out").ok
    assert_same_tensors(state, load_sharded("out"))


@pytest.mark.parametrize("option", ["model", "config"])
def test_a_url_for_a_local_file_is_refused_without_its_credentials(server, option):
    with pytest.raises(doctor.DoctorError, match="Download it first") as caught:
        doctor.inspect(save(transposed()), **{option: server.url("net.json")})
    assert not re.search("hunter2|s3cret", str(caught.value))


SECRETS = ["it's-s3cret", 'a"s3cret', "a s3cret", "a%2Fs3cret%3D", "a)s3cret", "é-s3cret"]


@pytest.mark.parametrize("secret", SECRETS)
@pytest.mark.parametrize("name", ["in.pt", "it's a file.pt"])
def test_no_spelling_of_a_secret_reaches_an_error(cli, server, secret, name):
    server.fails = lambda _: 403
    url = server.url(name).replace("s3cret", secret).replace("hunter2", secret)
    assert "s3cret" not in cli("inspect", url, "--debug").said
    with pytest.raises(doctor.DoctorError, match="request failed") as caught:
        doctor.inspect(url)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("command", ["inspect", "check"])
@pytest.mark.parametrize(
    "body",
    [
        '{"error": "s3cret has expired"}',
        '{"error": "denied", "url": "/in.pt?signature=s3cret"}',
        "Wrong password hunter2, or Basic cmVhZGVyOmh1bnRlcjI=",
        "-" * 71 + " s3cret is cut short by the quotation",
    ],
)
def test_a_quoted_error_body_holds_no_secret(cli, server, command, body):
    result = cli(command, server.url(write("in.pt", body)), "--format", "json")
    assert result.json["files"][0]["findings"][0]["rule"] == "not-a-checkpoint"
    assert not re.search("hunter|s3cre|cmVhZGVy", result.said)


@pytest.mark.parametrize(
    "words",
    [
        ["URL"],
        ["inspect", "in.pt", "URL"],
        ["inspect", "in.pt", "--format", "URL"],
        ["inspect", "simplecache::URL"],
        ["inspect", "in.pt", "--model-args", "URL", "--debug"],
        ["manifest", "in.pt", "--out", "URL", "--debug"],
    ],
)
def test_a_url_in_the_wrong_place_is_not_repeated(cli, server, words):
    save(transposed())
    result = cli(*(word.replace("URL", server.url("x.pt")) for word in words))
    assert result.status == 2
    assert not re.search("hunter2|s3cret", result.said)


@pytest.mark.parametrize("top", ["www/", "www"])
@pytest.mark.parametrize(
    "link",
    [
        lambda path: quote(path.name) + "/" * path.is_dir(),
        lambda path: f"/{quote(path.as_posix())}" + "/" * path.is_dir(),
        lambda path: f"./{quote(path.name)}",
    ],
)
def test_check_enters_subfolders(server, top, link):
    server.link = link
    for name in ("outside.pt", "www/a é/deep.er/odd.pt"):
        save(transposed(), name)
    save_sharded({"w": torch.ones(1), "b": torch.ones(1)}, "www/sharded")
    report = doctor.check(server.url(top))
    found = [unquote(urlsplit(file.path).path).rstrip("/") for file in report.files]
    assert found == ["/www/a é/deep.er/odd.pt", "/www/sharded"]
    assert problems(report) == ["non-contiguous"]


def test_folders_that_lead_in_a_circle_are_given_up(server):
    server.link = lambda path: f"{path.name}/"
    Path("www").mkdir()
    Path("www/again").symlink_to(".")
    with pytest.raises(doctor.DoctorError, match="in a circle"):
        doctor.check(server.url("www/"))


def test_a_proxy_is_used(server, monkeypatch):
    with Server(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        monkeypatch.delenv("no_proxy")
        monkeypatch.delenv("NO_PROXY", raising=False)
        monkeypatch.delenv("http_proxy", raising=False)
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.server_port}")
        try:
            assert problems(doctor.inspect(server.url(save(transposed())))) == ["non-contiguous"]
        finally:
            proxy.shutdown()
    assert (server.requests, proxy.requests > 0) == (0, True)


def test_only_silence_ends_a_download(server, monkeypatch):
    url, silence = server.url(save(transposed())), threading.Event()
    assert remote.RemotePlace(url).system.client_kwargs["timeout"].total is None
    monkeypatch.setattr(remote, "SILENT_SECONDS", 0.05)
    server.send = lambda *_: silence.wait(30)
    with pytest.raises(doctor.DoctorError, match="fell silent"):
        doctor.inspect(url)
    silence.set()


def test_a_system_that_reads_ahead_is_told_not_to():
    fetched = []

    class File(fsspec.spec.AbstractBufferedFile):
        def _fetch_range(self, start, end):
            fetched.append(read(self.path)[start:end])
            return fetched[-1]

    class Buffered(fsspec.AbstractFileSystem):
        protocol = "buffered"

        def info(self, path, **_):
            return {"name": path, "type": "file", "size": len(read(path))}

        def _open(self, path, cache_type="readahead", **_):
            return File(self, path, cache_type=cache_type)

    fsspec.register_implementation("buffered", Buffered, clobber=True)
    save({str(number): torch.ones(500, 500) for number in range(8)}, "in.safetensors")
    assert doctor.inspect("buffered://in.safetensors").ok
    assert sum(map(len, fetched)) < 1.1 * len(read("in.safetensors"))
