//! Finding out how a project runs its tests. Nothing is executed for that.

use std::ffi::OsString;
use std::io::Read;

use rustix::fs::OFlags;
use sbx_policy::{Policy, open_in_root};

use super::ToolError;

const PYTHON: [&str; 6] =
    ["pytest.ini", "conftest.py", "pyproject.toml", "setup.py", "setup.cfg", "tox.ini"];

/// The configured command, or the usual one for what lies in the starting folder.
pub(super) fn of(policy: &Policy) -> Result<Vec<OsString>, ToolError> {
    if !policy.test_command().is_empty() {
        return Ok(policy.test_command().into());
    }
    let has = |name: &str| policy.cwd().join(name).symlink_metadata().is_ok();
    let text = |name: &str| {
        let file = open_in_root(
            policy.root(),
            &policy.cwd().join(name),
            OFlags::RDONLY | OFlags::NONBLOCK,
        )
        .ok()?;
        std::io::read_to_string(file.take(1 << 20)).ok()
    };
    let has_script = |json: String| {
        let package =
            serde_json::from_str::<serde_json::Value>(json.trim_start_matches('\u{feff}'));
        package.is_ok_and(|it| it["scripts"]["test"].is_string())
    };
    let has_python_tests = || {
        let folders =
            [".", "tests", "test"].into_iter().flat_map(|it| policy.cwd().join(it).read_dir());
        let mut names = folders
            .flatten()
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into_owned());
        names.any(|it| it.ends_with("_test.py") || (it.starts_with("test_") && it.ends_with(".py")))
    };
    let makefile = ["GNUmakefile", "makefile", "Makefile"].into_iter().find_map(text);
    let has_target = |name| {
        makefile
            .iter()
            .flat_map(|it| it.lines())
            .any(|line| line.split_once(':').is_some_and(|it| it.0.trim_end() == name))
    };

    let words: &[&str] = if has("Cargo.toml") {
        &["cargo", "test"]
    } else if text("package.json").is_some_and(has_script) {
        &["npm", "test", "--"]
    } else if PYTHON.into_iter().any(has) || has_python_tests() {
        let python = [".venv/bin/python", "venv/bin/python"].into_iter().find(|it| has(it));
        &[python.unwrap_or("python3"), "-m", "pytest"]
    } else if has("go.mod") {
        &["go", "test", "./..."]
    } else if makefile.is_some() {
        &["make", if has_target("check") && !has_target("test") { "check" } else { "test" }]
    } else {
        let problem = "found no cargo, npm, pytest, go or make project; set `test_command` in .sbx.toml, or use shell";
        return Err(ToolError::Failed(problem.into()));
    };
    Ok(words.iter().map(Into::into).collect())
}
