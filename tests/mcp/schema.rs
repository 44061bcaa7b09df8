//! Real reports against `docs/report.schema.json`.

use nix::sys::signal::Signal;
use sbx_tests::{Background, Run, Scratch, wait_until};
use serde_json::{Value, json};

use crate::support::{place, python};

const SCHEMA: &str = include_str!("../../docs/report.schema.json");

/// Prints, for each report in a list, where it breaks the schema.
const VALIDATE: &str = "
import json, sys, jsonschema
schema, reports = (json.load(open(path)) for path in sys.argv[1:])
jsonschema.Draft202012Validator.check_schema(schema)
errors = jsonschema.Draft202012Validator(schema).iter_errors
print(json.dumps([[error.json_path for error in errors(report)] for report in reports]))
";

fn faults(s: &Scratch, reports: &[Value]) -> Option<Value> {
    let files = [place(s, "schema", SCHEMA), place(s, "reports", &json!(reports).to_string())];
    Some(python(s, "jsonschema")?.args(["-c", VALIDATE]).args(files).run().ok().json())
}

#[test]
fn reports_of_every_kind_match() {
    let s = Scratch::repository();
    s.write(".sbx.toml", "[gate]\nextra_deny_patterns = ['^touch denied']");
    let mut waiting = Background::start(&mut s.confined(&["--json"], "touch started; sleep 600"));
    wait_until("the run starts", || s.has("started"));
    waiting.signal(Signal::SIGTERM);
    let cases = [
        ("cancelled", waiting.finish()),
        ("exited", s.run_with(&["--json"], "seq 5000; git config a.b c")),
        ("exited", s.run_with(&["--json", "--undoable"], "echo > new; rm README")),
        ("signaled", s.run_with(&["--json"], "kill -KILL $$")),
        ("timed_out", s.run_with(&["--json", "--timeout", "100ms"], "sleep 600")),
        ("memory_limit", s.run_with(&["--json", "--memory", "32M"], "sbx-probe hold 64 60")),
        ("output_limit", s.run_with(&["--json"], "yes")),
        ("refused", s.sbx(&["run", "--json", "-c", "touch denied"]).run()),
        ("error", s.sbx(&["run", "--json", "--", "no-such-program"]).run()),
        ("error", s.sbx(&["run", "--json", "--no-such-flag"]).run()),
    ];
    let reports = cases.map(|(status, outcome)| {
        assert_eq!(outcome.json()["status"], status, "{outcome:?}");
        outcome.json()
    });
    let Some(faults) = faults(&s, &reports) else { return };
    assert_eq!(faults, json!(reports.map(|_| json!([]))));
}

#[test]
fn a_new_field_matches_and_a_wrong_one_does_not() {
    let s = Scratch::plain();
    let report = s.run_with(&["--json"], "true").json();
    let mut changed = [(); 4].map(|()| report.clone());
    changed[0]["added_later"] = json!(1);
    changed[1]["status"] = json!("done");
    changed[2]["stdout"]["bytes"] = json!("many");
    changed[3]["gate"] = json!({"decision": "allow", "rules": []});
    let Some(faults) = faults(&s, &changed) else { return };
    assert_eq!(faults, json!([[], ["$.status"], ["$.stdout.bytes"], ["$.gate"]]));
}
