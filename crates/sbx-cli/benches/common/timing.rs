//! Timing commands that take turns, and trees to time them in.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use crate::common::Failure;

/// The median milliseconds of each command, over `rounds` in which all run once.
pub fn medians<const N: usize>(
    mut commands: [Command; N],
    rounds: usize,
    mut between: impl FnMut(&mut Command),
) -> Result<[f64; N], Failure> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (command, times) in commands.iter_mut().zip(&mut times) {
            between(command);
            let start = Instant::now();
            if !command.status().map_err(|cause| format!("{command:?}: {cause}"))?.success() {
                return Err(format!("{command:?} failed").into());
            }
            times.push(start.elapsed());
        }
    }
    Ok(times.map(|mut times| {
        times.sort();
        times[rounds / 2].as_secs_f64() * 1e3
    }))
}

/// Fills `root` with `files` files of this content, twenty to a folder.
pub fn fill(root: &Path, files: usize, content: &str) -> std::io::Result<()> {
    for number in 0..files / 20 {
        let folder = root.join(format!("{}/{number}", number % 50));
        fs::create_dir_all(&folder)?;
        (0..20).try_for_each(|file| fs::write(folder.join(format!("file{file}.c")), content))?;
    }
    // Listings of folders that changed in the last two seconds are not reused.
    std::thread::sleep(std::time::Duration::from_secs(3));
    Ok(())
}
