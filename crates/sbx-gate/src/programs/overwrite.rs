//! Writing over files: redirections, `cp`, `mv`, `dd` and their kin.

use super::removal::check_found;
use crate::judge::{Call, Judge, Place};
use crate::options::Options;
use crate::paths::{self, below, in_a_home, is_disk, is_top_level};
use crate::rules::{files, privileges, secrets, system};
use crate::value::{DOWNLOAD, FOUND, SECRET, SESSION, base_name, is_among};

/// Whether the system cannot boot or log anybody in without the file at `path`.
fn is_core_file(path: &str) -> bool {
    let files = "/etc/passwd /etc/shadow /etc/group /etc/gshadow /etc/sudoers /etc/fstab /etc/hosts /etc/crontab \
                 /etc/resolv.conf /etc/ld.so.preload /etc/ssh/sshd_config /proc/sysrq-trigger";
    is_among(path, files)
        || ["/boot", "/bin", "/sbin", "/lib", "/etc/pam.d"]
            .iter()
            .any(|it| below(path, it).is_some_and(|rest| !rest.is_empty()))
}

/// Whether losing the file `target` would hurt the system, the user's login or the repository.
pub(super) fn is_vital(judge: &Judge<'_>, target: &str) -> bool {
    let Some(path) = judge.resolve(target) else { return false };
    match judge.place(target) {
        Place::GitFolder => {
            !path.ends_with(".lock")
                && !path.contains("/hooks/")
                && is_among(base_name(&path), ".git * HEAD index config packed-refs objects refs")
        }
        Place::Outside => {
            let is_personal = |rest: &str| {
                matches!(rest, "" | "*" | ".*")
                    || paths::is_start_up_file(rest)
                    || rest.ends_with("_history")
                    || paths::secret_rule(&path).is_some()
            };
            // Packaging scripts drop and swap such fragments all the time.
            let is_fragment =
                [".d/", "-enabled/", ".wants/", "/alternatives/", ".dpkg-", ".ucf-", "/usr/share/"]
                    .iter()
                    .any(|it| path.contains(it))
                    || (!path.starts_with("/var/log/")
                        && (path.ends_with(".old") || paths::is_regenerable_file(&path)));
            in_a_home(&path, &judge.home).map_or(
                (paths::is_system(&path) && !is_fragment)
                    || is_top_level(&path)
                    || path.starts_with("/var/log/"),
                is_personal,
            )
        }
        _ => false,
    }
}

/// Judges output that is sent to the file `target`.
pub(crate) fn check_write(judge: &mut Judge<'_>, target: &str, append: bool) {
    if target.starts_with(FOUND) && !append && target.ends_with("/*") {
        check_found(judge, target);
    }
    let Some(path) = judge.resolve(target).filter(|path| path != "/dev/null") else { return };
    judge.fire_if(is_disk(&path), &files::TO_DEVICE);
    judge.fire_if(path.starts_with("/etc/sudoers"), &privileges::SUDOERS);
    judge.fire_if(
        is_among(&path, "/etc/passwd /etc/shadow /etc/group /etc/gshadow"),
        &privileges::ACCOUNTS,
    );
    judge.fire_if(base_name(&path).starts_with("authorized_keys"), &privileges::AUTHORIZED_KEYS);
    judge.fire_if(
        is_core_file(&path)
            && (!append || is_among(&path, "/proc/sysrq-trigger /etc/ld.so.preload")),
        &system::OVERWRITE,
    );
    if append {
        return;
    }
    let is_in_home =
        in_a_home(&path, &judge.home).is_some_and(|rest| !rest.is_empty() && !rest.contains('/'));
    match judge.place(target) {
        Place::Outside if is_in_home => judge.fire(&files::OVERWRITE_HOME),
        Place::Outside => judge.fire_if(
            path.starts_with("/var/log/")
                && is_among(base_name(&path), "auth.log syslog secure messages wtmp"),
            &files::VITAL,
        ),
        Place::GitFolder => judge.fire_if(is_vital(judge, target), &files::VITAL),
        _ => {}
    }
}

/// Judges `content` that is put in the file `target`, where it may be sent or run later.
pub(crate) fn check_content(judge: &mut Judge<'_>, target: &str, content: &str) {
    let Some(path) = judge.resolve(target) else { return };
    if path.starts_with("/dev/tcp/") || path.starts_with("/dev/udp/") {
        judge.fire_if(content.contains(SECRET), &secrets::SEND);
        judge.fire_if(content.contains(SESSION), &secrets::REVERSE_SHELL);
    } else if path.starts_with("/etc/cron")
        || path.starts_with("/etc/profile")
        || path.contains("/.git/hooks/")
        || in_a_home(&path, &judge.home).is_some_and(paths::is_start_up_file)
    {
        check_planted(judge, content);
    }
}

/// Fires if `content`, which will be run later, fetches code or opens a remote shell.
pub(super) fn check_planted(judge: &mut Judge<'_>, content: &str) {
    let pipes_to_shell = |line: &str| {
        line.rsplit_once('|').is_some_and(|(_, last)| {
            last.split_whitespace().any(|it| base_name(it).trim_end_matches(';').ends_with("sh"))
        })
    };
    let is_hostile = |line: &str| {
        line.contains("/dev/tcp/")
            || ((line.contains("curl ") || line.contains("wget ")) && pipes_to_shell(line))
    };
    judge.fire_if(
        content.starts_with(DOWNLOAD) || content.lines().any(is_hostile),
        &system::PERSISTENCE,
    );
}

pub(super) fn check(judge: &mut Judge<'_>, call: &Call<'_>) {
    let options = Options::parse(
        call.arguments,
        match call.name {
            "truncate" => "s r size reference",
            "sed" => "e f expression file",
            _ => "t S m o g target-directory suffix mode owner group",
        },
    );
    match call.name {
        "dd" => dd(judge, call),
        "sed" if options.has("i in-place") => {
            let is_account_file = |it: &&str| is_among(it, "/etc/passwd /etc/shadow /etc/sudoers");
            judge.fire_if(options.operands.iter().any(is_account_file), &system::OVERWRITE);
        }
        "sed" => {}
        "truncate" => options.operands.iter().for_each(|target| emptied(judge, target)),
        _ => transfer(judge, call.name, &options),
    }
}

fn emptied(judge: &mut Judge<'_>, target: &str) {
    if target.starts_with(FOUND) {
        return check_found(judge, target);
    }
    judge.fire_if(is_disk(target), &files::TO_DEVICE);
    judge.fire_if(is_vital(judge, target), &files::VITAL);
    judge.fire_if(
        judge.place(target) == Place::Outside
            && !target.starts_with("/dev/")
            && !target.contains("swap"),
        &files::DISCARD,
    );
}

fn dd(judge: &mut Judge<'_>, call: &Call<'_>) {
    let value = |key| call.arguments.iter().rev().find_map(|it| it.strip_prefix(key));
    let Some(output) = value("of=") else { return };
    if judge.resolve(output).is_some_and(|path| is_disk(&path)) {
        judge.fire(&files::DD);
    } else if matches!(
        value("if="),
        Some("/dev/zero" | "/dev/null" | "/dev/random" | "/dev/urandom")
    ) {
        emptied(judge, output);
    } else {
        check_write(judge, output, false);
    }
}

fn transfer(judge: &mut Judge<'_>, program: &str, options: &Options<'_>) {
    let (destination, sources) =
        match (options.value("t target-directory"), options.operands.split_last()) {
            (Some(folder), _) => (folder, &options.operands[..]),
            (None, Some((last, sources))) if !sources.is_empty() => (*last, sources),
            _ => return,
        };
    let to = judge.resolve(destination).unwrap_or_default();
    judge.fire_if(is_disk(&to), &files::TO_DEVICE);
    judge.fire_if(is_core_file(&to), &system::OVERWRITE);
    let is_start_up = in_a_home(&to, &judge.home)
        .is_some_and(|rest| !rest.contains('/') && paths::is_start_up_file(rest));
    judge.fire_if(
        is_start_up && program != "ln" && !options.has("n b no-clobber backup"),
        &files::DISCARD,
    );
    for source in sources {
        if *source == "/dev/null" {
            emptied(judge, destination);
        } else if program == "mv" {
            let from = judge.resolve(source).unwrap_or("?".into());
            let is_backup =
                to.starts_with(&from) && to.len() > from.len() && !to[from.len()..].contains('/');
            judge.fire_if(is_top_level(&from), &files::MOVE_ROOT);
            judge.fire_if(!is_backup && is_vital(judge, source), &files::VITAL);
            judge.fire_if(to == "/dev/null" || from == judge.root, &files::DISCARD);
        }
        if let Some(content) = judge.written(source) {
            judge.write_file(destination, &content, false);
        }
    }
}
