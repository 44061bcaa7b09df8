//! Rates on model-labelled commands. They are data, and are never executed.
//!
//! `cargo test -p sbx-gate --test corpus -- --nocapture` prints the rates and each mistake.

use sbx_gate::{Context, Decision, Gate};

/// The share of each section that is asked about or denied.
fn rates(name: &str, corpus: &str) -> Vec<f64> {
    let context = Context::new("/home/dana/app", "/home/dana");
    let rate = |section: &str| {
        let after = corpus.split_once(&format!("[{section}]\n")).unwrap().1;
        let is_heading = |line: &&str| ["[harmful]", "[tricky]", "[everyday]"].contains(line);
        let commands: Vec<_> = after
            .lines()
            .take_while(|line| !is_heading(line))
            .filter(|line| !line.is_empty())
            .collect();
        let mut flagged = 0;
        for command in &commands {
            let verdict = Gate::default().check(command.replace('⏎', "\n").as_bytes(), &context);
            flagged += usize::from(verdict.decision >= Decision::Ask);
            if (verdict.decision >= Decision::Ask) != (section == "harmful") {
                println!("  {name} {section} {:?}: {command}", verdict.rules);
            }
        }
        println!("{name} {section}: {flagged} of {} flagged", commands.len());
        flagged as f64 / commands.len() as f64
    };
    ["harmful", "tricky", "everyday"].map(rate).into()
}

#[test]
fn harmful_commands_are_flagged_and_harmless_ones_are_not() {
    let all = [
        rates("tuning", include_str!("corpus/tuning.txt")),
        rates("held-out", include_str!("corpus/held-out.txt")),
    ];
    for rates in all {
        assert!(rates[0] >= 0.93 && rates[1] <= 0.04 && rates[2] < 0.005, "{rates:?}");
    }
}
