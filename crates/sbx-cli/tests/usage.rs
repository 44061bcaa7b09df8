//! Help and mistakes in the arguments. The sandbox itself is tested in `tests/` at the top.

use std::process::{Command, Output};

fn sbx(arguments: &[&str]) -> Output {
    // The variable is read when compiling, and the tests may have been copied since.
    let beside = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("sbx");
    let binary = if beside.exists() { beside } else { env!("CARGO_BIN_EXE_sbx").into() };
    Command::new(binary).args(arguments).output().unwrap()
}

#[test]
fn help_and_version_succeed() {
    for (arguments, expected) in [(&["run", "--help"][..], "--unmask"), (&["--version"], "sbx ")] {
        let output = sbx(arguments);
        assert!(output.status.success());
        assert!(String::from_utf8_lossy(&output.stdout).contains(expected));
    }
}

#[test]
fn a_mistake_is_one_line_and_status_125() {
    for (arguments, expected) in [
        (&["run"][..], "PROGRAM"),
        (&["polcy"], "policy"),
        (&["run", "--timeout", "soon", "true"], "90s"),
        (&["run", "--net", "some", "true"], "host"),
        (&["run", "--allow-missing", "all", "true"], "landlock"),
        (&["run", "-c", "true", "--", "true"], "-c"),
    ] {
        let output = sbx(arguments);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(125), "{stderr}");
        assert!(stderr.starts_with("sbx: ") && stderr.contains(expected), "{stderr}");
        assert_eq!(stderr.lines().count(), 1, "{stderr}");
    }
}

#[test]
fn a_mistake_still_gives_a_report() {
    let output = sbx(&["run", "--json", "--timeout", "soon", "true"]);
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["status"], "error");
}
