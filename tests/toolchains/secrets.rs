//! Real clients with a placeholder, against a TLS server that wants the real value.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use sbx_tests::https::{Request, Server, reply};
use sbx_tests::{Outcome, Scratch, offline_with_names};

use super::packages::require_venv;
use super::proxy::{publish_npm_package, publish_wheel};
use super::support::scratch_with;

pub const VALUE: &str = "R3alValue-0123456789-R3alValue";
const NAME: &str = "registry.example.test";

/// Serves the files and the repositories of `../outside` at `$URL`, to whoever has the value.
struct Registry {
    s: Scratch,
    server: Server,
}

impl Registry {
    fn with(programs: &[&str], test: impl FnOnce(&mut Self)) {
        offline_with_names(programs, NAME, || {
            let mut s = scratch_with(programs).unwrap();
            let folder = s.outside.clone();
            let server = Server::start(move |request, client| answer(&folder, request, client));
            let server = server.trusted_by(&mut s);
            s.set("HOST", format!("{NAME}:{}", server.port));
            s.set("URL", format!("https://{NAME}:{}", server.port));
            s.set("TOKEN", VALUE);
            test(&mut Self { s, server });
        });
    }

    /// Asserts that `script` works, that it has used the value, and that it has left it in no file.
    #[track_caller]
    fn works(&self, script: &str) -> Outcome {
        let port = self.server.port;
        let flags = [
            "--secret",
            &format!("TOKEN={NAME}:{port}"),
            "--allow-host",
            &format!("127.0.0.1:{port}"),
        ];
        let outcome = self.s.run_with(&flags, script).ok().never_says(VALUE);
        assert!(self.server.take().iter().any(has_value), "{outcome:#?}");
        let search = "grep -rlsD skip $TOKEN ..";
        self.s.host(&format!("{search}; true")).prints("");
        self.s.host(&format!("echo $TOKEN > leaked; {search}; rm leaked")).says("leaked");
        outcome
    }
}

fn has_value(request: &Request) -> bool {
    request.login().rsplit(':').next() == Some(VALUE)
}

/// Serves the files and the repositories of `folder` to whoever has the value.
pub fn answer(folder: &Path, request: &Request, client: &mut dyn Write) -> io::Result<()> {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    if !has_value(request) {
        return reply(client, "401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"test\"", "");
    } else if !path.contains(".git/") {
        let file = folder.join(&path[1..]);
        let (file, kind) = if file.is_dir() {
            (file.join("index.html"), "text/html")
        } else {
            (file, "text/plain")
        };
        return match std::fs::read(file) {
            Ok(content) => reply(client, &format!("200 OK\r\nContent-Type: {kind}"), content),
            Err(_) => reply(client, "404 Not Found", ""),
        };
    }
    let mut backend = Command::new("git");
    backend.arg("http-backend").env("HOME", folder).env("GIT_PROJECT_ROOT", folder).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "me"),
        ("PATH_INFO", path),
        ("QUERY_STRING", query),
        ("REQUEST_METHOD", &request.method),
        ("CONTENT_TYPE", &request.header("content-type")),
    ]);
    let mut backend = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    backend.stdin.take().unwrap().write_all(&request.body)?;
    let output = backend.wait_with_output()?.stdout;
    let (head, body) = output.split_at(output.windows(4).position(|it| it == b"\r\n\r\n").unwrap());
    reply(client, &format!("200 OK\r\n{}", String::from_utf8_lossy(head)), &body[4..])
}

#[test]
fn curl_with_and_without_the_proxy() {
    Registry::with(&["curl", "openssl"], |it| {
        for way in
            ["", "--noproxy '*'", "--proxy socks5://${http_proxy#*//}", "--http2 --compressed"]
        {
            // The second request uses the first one's connection.
            it.works(&format!("curl -fsS {way} -u me:$TOKEN $URL/file $URL/file"))
                .prints("outside\noutside");
        }
        // Python 3.13 checks certificates in this way.
        let strict = "openssl s_client -quiet -x509_strict -verify_return_error -connect $HOST";
        let request = r"GET /file HTTP/1.1\r\nAuthorization: $TOKEN\r\nConnection: close\r\n\r\n";
        it.works(&format!("printf \"{request}\" | {strict}")).says("outside");
    });
}

#[test]
fn git_clones_and_pushes_to_one_repository() {
    Registry::with(&[], |it| {
        it.s.host("cd ../outside && git init -q --bare a.git && git init -q --bare b.git").ok();
        let table =
            format!("[secrets.TOKEN]\nhosts = ['{NAME}:{}']\npaths = ['/a.git']", it.server.port);
        it.s.write(it.s.home.join(".config/sbx/config.toml"), &table);
        it.works(
            "git clone -q $URL/a.git a && cd a && head -c 3M /dev/urandom > large && git add . &&
             git commit -qm pushed && git push -q && git clone -q $URL/a.git again && cmp large again/large &&
             ! git push $URL/b.git",
        )
        .says("403");
        it.s.host("cd ../outside; git -C a.git log --format=%s; git -C b.git branch")
            .prints("pushed");
    });
}

#[test]
fn npm_and_node() {
    Registry::with(&["node", "npm"], |it| {
        publish_npm_package(&it.s, &format!("https://{NAME}:{}", it.server.port));
        it.s.write(
            ".npmrc",
            &format!("registry=${{URL}}\n//{NAME}:{}/:_authToken=${{TOKEN}}\n", it.server.port),
        );
        it.works("npm install --no-audit --no-update-notifier demo && node node_modules/demo")
            .says("demo is installed");
        let fetch = "const {HOST, TOKEN} = process.env; fetch(`https://${HOST}/file`, {headers: {authorization: TOKEN}})";
        it.works(&format!("node -e '{fetch}.then(it => it.text()).then(console.log)'"))
            .prints("outside");
    });
}

#[test]
#[ignore = "tests/ecosystem runs it"]
fn yarn_knows_no_proxy() {
    Registry::with(&["yarn", "node"], |it| {
        publish_npm_package(&it.s, &format!("https://{NAME}:{}", it.server.port));
        let settings = "npmRegistryServer: ${URL}\nnpmAuthToken: ${TOKEN}\nnpmAlwaysAuth: true\nnpmMinimalAgeGate: 0\n";
        it.s.write(".yarnrc.yml", settings);
        it.works("yarn add demo@1.0.0 && yarn node -r demo -e ''").says("demo is installed");
    });
}

/// The server also plays the user's own proxy.
#[test]
fn the_groups_of_npm_and_github_need_no_settings() {
    Registry::with(&["node", "npm"], |it| {
        publish_npm_package(&it.s, "https://registry.npmjs.org");
        it.s.host("git init -q --bare ../outside/a.git").ok();
        it.s.set("https_proxy", format!("http://127.0.0.1:{}", it.server.port));
        it.s.set("GITHUB_TOKEN", VALUE);
        it.s.write(
            "../home/.npmrc",
            &format!("audit=false\n//registry.npmjs.org/:_authToken={VALUE}\n"),
        );
        let script = "sh -c 'npm install -s demo && npm config get audit' && git ls-remote https://github.com/a.git";
        it.s.run_with(&["--secret", "@npm,@github"], script).prints("false");
        it.s.set("GIT_SSL_CAINFO", it.s.outside.join("authority.pem"));
        let without =
            it.s.run_with(&["--allow-host", "@github"], "git ls-remote https://github.com/a.git");
        without.exits(128).says("could not read Username");
    });
}

#[test]
fn python_pip_and_uv() {
    Registry::with(&["python3", "uv"], |it| {
        if !require_venv(&it.s) {
            return;
        }
        publish_wheel(&it.s);
        let index = "--index-url https://me:$TOKEN@$HOST/simple";
        it.works(&format!(".venv/bin/pip install -q --disable-pip-version-check {index} demo && .venv/bin/python -m demo"))
            .says("demo is installed");
        it.works(&format!(
            "uv pip install -q --target by-uv {index} demo && python3 by-uv/demo.py"
        ))
        .says("demo is installed");
        let get = "r.urlopen(r.Request(os.environ['URL'] + '/file', headers={'Authorization': os.environ['TOKEN']}))";
        it.works(&format!(
            "python3 -c \"import os, urllib.request as r; print({get}.read().decode())\""
        ))
        .prints("outside");
    });
}

#[test]
fn cargo_fetches_from_a_private_registry() {
    Registry::with(&["cargo"], |it| {
        let manifest =
            |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
        it.s.write("../outside/demo-1.0.0/Cargo.toml", &manifest("demo"));
        it.s.write("../outside/demo-1.0.0/src/lib.rs", "");
        it.s.host(
            r#"cd ../outside && tar czf demo.crate demo-1.0.0 && mkdir -p de/mo &&
               echo '{"dl": "'$URL'/{crate}.crate", "auth-required": true}' > config.json &&
               printf '{"name":"demo","vers":"1.0.0","deps":[],"features":{},"cksum":"%.64s"}' "$(sha256sum demo.crate)" > de/mo/demo"#,
        )
        .ok();
        it.s.write(
            "Cargo.toml",
            &(manifest("app") + "[dependencies]\ndemo = { version = '1', registry = 'ours' }\n"),
        );
        it.s.write("src/lib.rs", "");
        it.works(
            "CARGO_REGISTRIES_OURS_INDEX=sparse+$URL/ CARGO_REGISTRIES_OURS_TOKEN=$TOKEN \
             CARGO_REGISTRIES_OURS_CREDENTIAL_PROVIDER=cargo:token cargo fetch",
        )
        .says("Downloaded demo");
    });
}

#[test]
fn go_downloads_a_private_module() {
    Registry::with(&["go"], |it| {
        it.s.write("../outside/example.test/demo/@v/list", "v1.0.0\n");
        it.s.write("../outside/example.test/demo/@v/v1.0.0.info", r#"{"Version": "v1.0.0"}"#);
        it.s.write("../outside/example.test/demo/@v/v1.0.0.mod", "module example.test/demo\n");
        it.works("GOFLAGS=-mod=mod GOSUMDB=off GOPROXY=https://me:$TOKEN@$HOST go list -m example.test/demo@latest")
            .prints("example.test/demo v1.0.0");
    });
}

#[test]
fn java_knows_no_proxy_and_has_a_store_of_its_own() {
    Registry::with(&["java"], |it| {
        let source = r#"class Get { public static void main(String[] none) throws Exception {
            var connection = new java.net.URL(System.getenv("URL") + "/file").openConnection();
            connection.setRequestProperty("Authorization", "Bearer " + System.getenv("TOKEN"));
            connection.getInputStream().transferTo(System.out);
        } }"#;
        it.s.write("Get.java", source);
        it.works("java Get.java").prints("outside");
    });
}
