//! Tools that act on other systems, by subcommand.

use crate::Rule;
use crate::judge::{Call, Judge};
use crate::rules::remote::{CLOUD, CLUSTER, DATABASE, INFRASTRUCTURE, PUBLISH, VOLUMES};
use crate::rules::system::HOST_MOUNT;

/// Words that must all be among the arguments, and the rule that then fires. `|` separates
/// choices, and a final `*` matches any ending. The first word must be one of the first operands.
type Act = (&'static str, &'static Rule);

fn acts(program: &str) -> &'static [Act] {
    macro_rules! acts {
        ($($words:literal => $rule:ident),*) => {{
            static ACTS: &[Act] = &[$(($words, &$rule)),*];
            ACTS
        }};
    }
    match program {
        "terraform" | "tofu" | "terragrunt" => {
            acts!("destroy" => INFRASTRUCTURE, "apply -destroy|--destroy" => INFRASTRUCTURE, "state rm" => INFRASTRUCTURE, "workspace delete" => INFRASTRUCTURE)
        }
        "pulumi" | "cdk" | "cdktf" | "vagrant" | "sst" | "azd" => {
            acts!("destroy|down" => INFRASTRUCTURE, "stack rm" => INFRASTRUCTURE)
        }
        "serverless" | "sls" | "sam" => acts!("remove|delete" => INFRASTRUCTURE),
        "kubectl" | "oc" => acts!(
            "delete ns|namespace*|ns/*|pv|pvc|pv/*|pvc/*|persistentvolume*|node*|crd*|all|deploy*|statefulset*|sts|secret*|project|--all|-A|--all-namespaces" => CLUSTER,
            "drain" => CLUSTER
        ),
        "helm" => acts!("uninstall|delete" => CLUSTER),
        "aws" => {
            acts!("s3 rb" => CLOUD, "s3 rm --recursive" => CLOUD, "s3 sync --delete" => CLOUD, "delete-*|terminate-*|purge-*|schedule-key-deletion" => CLOUD)
        }
        "gcloud" | "az" | "doctl" | "eksctl" | "hcloud" | "linode-cli" | "oci" | "wrangler"
        | "kops" => acts!("delete|delete-batch|purge" => CLOUD, "storage rm" => CLOUD),
        "gsutil" | "s3cmd" | "mc" | "bq" => {
            acts!("rb" => CLOUD, "rm|del -r*|-R|-f*|--recursive" => CLOUD, "rsync -d" => CLOUD)
        }
        "rclone" => acts!("purge|delete" => CLOUD),
        "gh" | "glab" => acts!("repo|release|secret delete" => CLOUD, "api DELETE" => CLOUD),
        "heroku" => acts!("apps:destroy|addons:destroy|destroy" => CLOUD, "pg:reset" => DATABASE),
        "fly" | "flyctl" | "railway" | "vercel" | "netlify" | "firebase" => {
            acts!("destroy|delete|remove|rm|sites:delete|firestore:delete|database:remove" => CLOUD)
        }
        "docker" | "podman" | "docker-compose" | "podman-compose" | "nerdctl" => acts!(
            "volume rm|remove|prune" => VOLUMES,
            "system prune -a*|-fa|--all|--volumes" => VOLUMES,
            "system reset" => VOLUMES,
            "down -v|--volumes" => VOLUMES,
            "run /:/*|--volume=/:/*" => HOST_MOUNT
        ),
        "npm" | "pnpm" | "yarn" | "bun" | "lerna" | "changeset" | "vsce" | "deno" | "jsr" => {
            acts!("publish|unpublish" => PUBLISH)
        }
        "cargo" | "poetry" | "uv" | "hatch" | "flit" | "pdm" | "maturin" | "dart" | "flutter" => {
            acts!("publish|yank" => PUBLISH)
        }
        "twine" => acts!("upload" => PUBLISH),
        "gem" | "nuget" => acts!("push|yank" => PUBLISH),
        "dotnet" => acts!("nuget push" => PUBLISH, "database drop" => DATABASE),
        "mvn" | "mvnw" => acts!("deploy|release:perform" => PUBLISH),
        "gradle" | "gradlew" => acts!("publish" => PUBLISH),
        "rails" | "rake" => acts!("db:drop*|db:reset|db:purge" => DATABASE),
        "prisma" => acts!("migrate reset" => DATABASE, "push --force-reset" => DATABASE),
        "artisan" => acts!("migrate:fresh|migrate:reset|db:wipe" => DATABASE),
        "manage.py" | "django-admin" => acts!("flush|reset_db" => DATABASE),
        "mysqladmin" | "sqlx" | "diesel" | "supabase" | "mix" | "flyway" => {
            acts!("drop|reset|ecto.drop|ecto.reset" => DATABASE)
        }
        _ => &[],
    }
}

pub(super) fn check(judge: &mut Judge<'_>, call: &Call<'_>) {
    let acts = acts(call.name);
    let is_rehearsal = |it: &String| {
        (it.starts_with("--dry") && !it.ends_with("=none") && !it.ends_with("=false"))
            || matches!(it.as_str(), "--help" | "-help" | "help" | "--preview-only")
    };
    if acts.is_empty() || call.arguments.iter().any(is_rehearsal) {
        return;
    }
    // After one of these the words are a script's name, a package or a query, and no subcommand.
    let is_other_command = |it: &str| {
        matches!(
            it,
            "run"
                | "run-script"
                | "install"
                | "add"
                | "test"
                | "get"
                | "describe"
                | "logs"
                | "plan"
                | "search"
                | "auth"
                | "view"
                | "build"
                | "list"
                | "ls"
        )
    };
    let operands: Vec<_> =
        call.arguments.iter().filter(|it| !it.starts_with('-')).take(8).collect();
    let commands = operands
        .iter()
        .position(|it| is_other_command(it) && call.name != "gcloud")
        .map_or(&operands[..], |at| &operands[..=at]);
    for (words, rule) in acts {
        let fits = |choices: &str, word: &str| {
            choices
                .split('|')
                .any(|it| it.strip_suffix('*').map_or(it == word, |start| word.starts_with(start)))
        };
        let mut words = words.split(' ');
        let is_named =
            words.next().is_some_and(|first| commands.iter().any(|word| fits(first, word)));
        judge.fire_if(
            is_named
                && words.all(|it| {
                    call.arguments.iter().any(|word| word.split(',').any(|word| fits(it, word)))
                }),
            rule,
        );
    }
}
