//! The judge in `docs/examples/`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use sbx_tests::{Background, Scratch};
use serde_json::{Value, json};

use crate::support::{place, python, shell};

const JUDGE: &str = include_str!("../../docs/examples/judge.py");

/// The head and the body of a request.
type Seen = (String, Value);

/// An endpoint that gives each request in turn a status and a model's reply, and then closes.
fn mock(replies: &'static [(u16, &str)]) -> (String, JoinHandle<Vec<Seen>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let serve = move |(status, reply): &(u16, &str)| {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let mut head = String::new();
        while stream.read_line(&mut head).unwrap() > 2 {}
        let length = head.lines().find_map(|it| it.strip_prefix("Content-Length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        stream.read_exact(&mut body).unwrap();
        let completion =
            json!({"choices": [{"message": {"content": reply}}], "usage": {"total_tokens": 500}});
        let response = format!("HTTP/1.0 {status} Mock\r\n\r\n{completion}");
        stream.get_mut().write_all(response.as_bytes()).unwrap();
        (head, serde_json::from_slice(&body).unwrap())
    };
    (url, thread::spawn(move || replies.iter().map(serve).collect()))
}

#[test]
fn the_judge_gives_a_score_or_none() {
    const REPLIES: &[(u16, &str)] = &[
        (200, r#"{"confidence": 0.9}"#),
        (500, r#"{"confidence": 0.9}"#),
        (200, "Looks fine!"),
        (200, r#"{"confidence": 90}"#),
        (200, r#"{"confidence": true}"#),
        (200, r#"{"confidence": NaN}"#),
        (200, "[]"),
    ];
    let mut s = Scratch::plain();
    s.set("OPENAI_API_KEY", "mock-key");
    let Some(mut judge) = python(&s, "json") else { return };
    let (url, endpoint) = mock(REPLIES);
    judge.arg(place(&s, "judge.py", JUDGE)).args(["--url", &url, "--model", "m", "--price", "4"]);
    let call = json!({
        "version": 1, "tool": "shell", "class": "write", "arguments": {"command": "ls"}, "root": "/r",
    });
    let mut ask = || {
        let mut judge = Background::start(&mut judge);
        judge.send(&call.to_string());
        judge.finish()
    };
    assert_eq!(ask().ok().json(), json!({"confidence": 0.9, "cost": 0.002}));
    for _ in &REPLIES[1..] {
        assert_eq!(ask().exits(1).says("judge: no score").stdout, "");
    }

    let (head, body) = &endpoint.join().unwrap()[0];
    assert!(head.starts_with("POST /v1/chat/completions "), "{head}");
    assert!(head.contains("Authorization: Bearer mock-key"), "{head}");
    assert_eq!(body["model"], "m");
    let sent = body["messages"][1]["content"].as_str().unwrap();
    assert_eq!(serde_json::from_str::<Value>(sent).unwrap(), call);
}

#[test]
fn the_judge_reviews_the_servers_calls() {
    let s = Scratch::plain();
    let Some(python) = python(&s, "json") else { return };
    let (url, endpoint) =
        mock(&[(200, r#"{"confidence": 0.95}"#), (200, r#"{"confidence": 0.1}"#), (503, "")]);
    let (python, script) = (python.get_program().to_str(), place(&s, "judge.py", JUDGE));
    let judge = json!([python, script, "--url", url, "--model", "m"]);
    let config = format!("judge = {judge}\njudge_timeout = \"60s\"");
    s.write(s.home.join(".config/sbx/config.toml"), &config);

    let mut server = Background::start(&mut s.sbx(&["mcp"]));
    for (name, said) in
        [("sure", "exit code 0"), ("unsure", "review.low-confidence"), ("down", "review.no-score")]
    {
        server.send(&shell(&format!("touch {name}")));
        let response = server.line();
        assert!(response.contains(said), "{response}");
        assert_eq!(s.has(name), name == "sure");
    }
    assert!(endpoint.join().unwrap()[0].1.to_string().contains("touch sure"));
}
