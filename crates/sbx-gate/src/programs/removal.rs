//! Removing files and trees.

use super::overwrite::is_vital;
use crate::judge::{Call, Judge, Place};
use crate::options::Options;
use crate::paths::{below, in_a_home, is_regenerable_file, is_regenerable_folder};
use crate::rules::files;
use crate::value::{FOUND, INPUT, base_name};
use crate::{Decision, Rule};

/// Fires `rule` unless the tree at `target` is disposable.
pub(super) fn check_tree(judge: &mut Judge<'_>, target: &str, rule: &'static Rule) {
    match judge.place(target) {
        _ if target.is_empty() => {}
        Place::Temp | Place::Regenerable => {}
        Place::Outside | Place::Root | Place::GitFolder => judge.fire(rule),
        Place::InRoot if judge.context.project.is_reversible() => {
            judge.fire_as(rule, Decision::Warn)
        }
        Place::InRoot | Place::Unknown => judge.fire_as(rule, Decision::Ask),
    }
}

/// Fires unless all that `find` yields for `pattern` is disposable.
pub(super) fn check_found(judge: &mut Judge<'_>, pattern: &str) {
    let name = base_name(pattern);
    match judge.place(pattern) {
        Place::Temp | Place::Regenerable => {}
        Place::InRoot if is_regenerable_file(name) || is_regenerable_folder(name) => {}
        Place::GitFolder if name.ends_with(".lock") => {}
        Place::Unknown => judge.fire_as(&files::FIND, Decision::Ask),
        _ => judge.fire(&files::FIND),
    }
}

/// Whether `target` is a database's file, or many of a user's files at once.
fn is_valued(judge: &Judge<'_>, target: &str) -> bool {
    let name = base_name(target);
    let is_personal = in_a_home(target, &judge.home).is_some_and(|rest| !rest.starts_with('.'));
    let is_database = ["mysql", "postgresql", "mongodb", "redis"]
        .iter()
        .any(|it| target.strip_prefix("/var/lib/").is_some_and(|rest| below(rest, it).is_some()));
    (is_database || (is_personal && name.contains('*')))
        && !is_regenerable_file(name)
        && !name.ends_with(".pid")
}

pub(super) fn remove(judge: &mut Judge<'_>, call: &Call<'_>) {
    let options = Options::parse(call.arguments, "");
    let is_recursive = call.name == "rimraf" || options.has("r R recursive");
    // `rm $FLAGS /` may be recursive too.
    let may_be_recursive = options.operands.len() > 1
        && options.operand(0).trim_start_matches('-').starts_with(crate::value::is_marker);
    for target in &options.operands {
        if target.starts_with(FOUND) {
            check_found(judge, target);
        } else if is_recursive {
            check_tree(judge, target, &files::REMOVE);
        } else if target.starts_with(INPUT) {
            judge.fire_as(&files::REMOVE, Decision::Ask);
        } else {
            let place = judge.place(target);
            let is_top = judge
                .resolve(target)
                .is_some_and(|it| crate::paths::is_top_level(&it) || it == judge.home);
            judge.fire_if(may_be_recursive && is_top, &files::REMOVE);
            judge.fire_if(is_vital(judge, target), &files::VITAL);
            judge.fire_if(
                (matches!(place, Place::Root | Place::Outside) && base_name(target) == "*")
                    || (place == Place::Outside && is_valued(judge, target)),
                &files::DISCARD,
            );
        }
    }
}

/// Archivers and `rsync`, which can remove what they read or what they replace.
pub(super) fn archive(judge: &mut Judge<'_>, call: &Call<'_>) {
    if call.name == "rsync" {
        let options = Options::parse(call.arguments, "e f rsh exclude include filter exclude-from");
        let Some((destination, sources)) =
            options.operands.split_last().filter(|_| !options.has("n dry-run list-only"))
        else {
            return;
        };
        let deletes = call.arguments.iter().any(|it| it == "--del" || it.starts_with("--delete"));
        let emptied = sources
            .iter()
            .filter(|_| options.has("remove-source-files"))
            .chain(deletes.then_some(destination));
        for target in emptied {
            match target.split('/').next().is_some_and(|host| host.contains(':')) {
                true => judge.fire_as(&files::RSYNC, Decision::Ask),
                false => check_tree(judge, target, &files::RSYNC),
            }
        }
        return;
    }
    let options = Options::parse(
        call.arguments,
        if call.name == "tar" { "f C T file directory exclude" } else { "x" },
    );
    if options.has(if call.name == "tar" { "remove-files" } else { "m move" }) {
        // In the old style, the letters and the archive's name are operands.
        let own = if call.name == "zip" {
            1
        } else {
            2 * usize::from(!options.has("f file") && options.operand(0).contains('f'))
        };
        let folder =
            options.value("C directory").map_or(String::new(), |folder| format!("{folder}/"));
        for operand in options.operands.iter().skip(own) {
            if judge.spend(folder.len()) {
                check_tree(judge, &format!("{folder}{operand}"), &files::TAR);
            }
        }
        judge.fire_if(options.operands.len() <= own, &files::TAR);
    }
}
