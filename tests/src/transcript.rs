//! Following a page of the manual as a reader would.

use crate::Scratch;

impl Scratch {
    /// Carries out the code blocks of a Markdown `page` in order, and returns how many commands it ran.
    ///
    /// In a `console` block, each line that starts with `$ ` is run, and must print the lines after it,
    /// where `...` stands for any number of lines. A command that is shown to print nothing, or only
    /// `...`, must also succeed. The scratch folder is written `/src` there. A `toml` or `ini` block
    /// is saved under the name in its first line, which is a comment.
    #[track_caller]
    pub fn follows(&self, page: &str) -> usize {
        let mut count = 0;
        for block in page.split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("console", text) => {
                    for step in format!("\n{text}").split("\n$ ").skip(1) {
                        self.step(&step.lines().collect::<Vec<_>>());
                        count += 1;
                    }
                }
                ("toml" | "ini", text) => {
                    let name = text.lines().next().unwrap().strip_prefix("# ").unwrap();
                    let in_home = name.strip_prefix("~/").map(|rest| self.home.join(rest));
                    self.write(in_home.unwrap_or(name.into()), text);
                }
                _ => {}
            }
        }
        count
    }

    #[track_caller]
    fn step(&self, lines: &[&str]) {
        let (command, shown) = lines.split_first().unwrap();
        let outcome = self.host(&format!("exec 2>&1; {command}"));
        let printed = outcome.stdout.replace(self.base().to_str().unwrap(), "/src");
        let fits = matches(shown, &printed.lines().collect::<Vec<_>>());
        assert!(fits, "`{command}` printed:\n{printed}\nThe page has:\n{}", shown.join("\n"));
        if shown.iter().all(|line| *line == "...") {
            outcome.ok();
        }
    }
}

fn matches(shown: &[&str], printed: &[&str]) -> bool {
    match (shown, printed) {
        (["...", rest @ ..], _) => (0..=printed.len()).any(|at| matches(rest, &printed[at..])),
        ([line, rest @ ..], [real, more @ ..]) => {
            words(line).eq(words(real)) && matches(rest, more)
        }
        _ => shown.is_empty() && printed.is_empty(),
    }
}

/// Without the ids of runs, which differ each time.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let is_id =
        |word: &str| word.len() > 19 && word.as_bytes()[11] == b'-' && word.starts_with('1');
    line.split_whitespace().filter(move |word| !is_id(word))
}
