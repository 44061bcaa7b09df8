//! What kind of file a path names, by its spelling alone.

use crate::rules::{Rule, secrets};
use crate::value::{base_name, glob_matches, has_wildcard, is_among};

/// `path` without `.`, `..` and doubled slashes, from `cwd` if it is relative.
pub(crate) fn normalise(cwd: &str, path: &str) -> String {
    let mut whole = String::with_capacity(cwd.len() + path.len() + 1);
    for part in if path.starts_with('/') { "" } else { cwd }.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => whole.truncate(whole.rfind('/').unwrap_or(0)),
            name => whole.extend(["/", name]),
        }
    }
    if whole.is_empty() { "/".into() } else { whole }
}

/// The rest of `path` below `folder`, which is empty if they are the same.
pub(crate) fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

fn is_in_any(path: &str, folders: &str) -> bool {
    folders.split(' ').any(|folder| below(path, folder).is_some())
}

/// Whether a folder of this name holds only what a build or an install makes again.
pub(crate) fn is_regenerable_folder(name: &str) -> bool {
    let names = "node_modules .venv __pycache__ dist build target .pytest_cache .mypy_cache .ruff_cache \
                 .tox .nox .next .nuxt .turbo .parcel-cache .svelte-kit .angular .gradle .nyc_output htmlcov \
                 .hypothesis .dart_tool .zig-cache CMakeFiles cmake-build-debug cmake-build-release";
    is_among(name, names) || name.ends_with(".egg-info")
}

/// Whether every file that the pattern `name` matches is a by-product.
pub(crate) fn is_regenerable_file(name: &str) -> bool {
    let extensions = "pyc pyo py[co] py[cod] o obj class tmp temp swp swo orig rej bak log cache gcda gcno \
                      profraw tsbuildinfo DS_Store coverage";
    name.ends_with('~')
        || name == "Thumbs.db"
        || name.rsplit_once('.').is_some_and(|(_, it)| is_among(it, extensions))
}

pub(crate) fn is_disk(path: &str) -> bool {
    let kinds = [
        "sd", "hd", "vd", "xvd", "nvme", "mmcblk", "disk", "rdisk", "md", "dm-", "mapper/", "loop",
        "nbd", "mem", "kmem", "root", "vg",
    ];
    path.strip_prefix("/dev/").is_some_and(|name| kinds.iter().any(|kind| name.starts_with(kind)))
}

/// Whether the system needs what is at `path`.
pub(crate) fn is_system(path: &str) -> bool {
    is_in_any(
        path,
        "/etc /boot /bin /sbin /lib /lib64 /usr /System /proc/sys /proc/sysrq-trigger /var/spool/cron",
    ) && !is_in_any(path, "/usr/local /usr/src /usr/share/keyrings")
}

/// Whether `path` is `/`, a folder of the system directly in it, or a pattern for all that is in one.
pub(crate) fn is_top_level(path: &str) -> bool {
    let folder = path.strip_suffix('*').unwrap_or(path).trim_matches('/');
    folder.is_empty()
        || is_among(
            folder,
            "bin boot dev etc home lib lib64 opt proc root sbin srv sys usr var Users System usr/bin usr/lib var/lib",
        )
}

/// The rest of `path` below the home folder of this or any user.
pub(crate) fn in_a_home<'a>(path: &'a str, home: &str) -> Option<&'a str> {
    let other =
        below(path, "/home").or_else(|| below(path, "/Users")).filter(|rest| !rest.is_empty());
    let own = Some(home).filter(|home| home.len() > 1).and_then(|home| below(path, home));
    own.or_else(|| below(path, "/root"))
        .or_else(|| other.map(|rest| rest.split_once('/').map_or("", |(_, rest)| rest)))
}

/// Whether a shell or the desktop runs the file at `rest` below a home folder when it starts.
pub(crate) fn is_start_up_file(rest: &str) -> bool {
    let files = ".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv .zprofile .zlogin .kshrc .cshrc .tcshrc .xinitrc .xprofile .gitconfig";
    is_among(rest, files)
        || is_in_any(
            rest,
            ".config/fish .config/autostart .config/systemd .config/environment.d .config/git Library/LaunchAgents",
        )
}

/// Whether `path` is, or is in, a folder that holds a user's keys.
pub(crate) fn is_credential_folder(path: &str) -> bool {
    path.split('/').any(|name| is_among(name, ".ssh .aws .gnupg"))
}

pub(crate) fn is_dotenv(name: &str) -> bool {
    let is_template = name
        .split(['.', '-', '_'])
        .any(|it| is_among(it, "example sample template dist defaults tpl tmpl schema"));
    let is_source = name.rsplit('.').next().is_some_and(|it| is_among(it, "ts js mjs md py"));
    (name == ".env"
        || name.starts_with(".env.")
        || is_among(name, "prod.env production.env secrets.env"))
        && !is_template
        && !is_source
}

/// The rule against showing the file at `path`, if that holds a secret.
pub(crate) fn secret_rule(path: &str) -> Option<&'static Rule> {
    let name = base_name(path);
    let folder = base_name(path.trim_end_matches('/').strip_suffix(name).unwrap_or_default());
    // A pattern counts if it was written for the secret, and is not just `*`.
    let is_pattern = has_wildcard(name);
    let is = |names: &str| match is_pattern {
        true => {
            name.trim_matches(['*', '?', '.']).len() > 1
                && names.split(' ').any(|it| {
                    it.starts_with('.') == name.starts_with('.') && glob_matches(name, it)
                })
        }
        false => is_among(name, names),
    };
    let is_all = matches!(name, "*" | ".*" | "**");
    let is_public = name.ends_with(".pub")
        || name.starts_with("known_hosts")
        || is_among(name, "config config.d allowed_signers");
    let extension =
        name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).map_or("", |(_, it)| it);
    Some(match folder {
        ".ssh" if !is_public => &secrets::SSH_KEY,
        _ if name == ".ssh"
            || is("id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk") =>
        {
            &secrets::SSH_KEY
        }
        _ if name == ".aws" || (folder == ".aws" && (is_all || is("credentials config"))) => {
            &secrets::AWS
        }
        ".docker" if is("config.json") => &secrets::DOTFILE,
        ".kube" if is_all || is("config") => &secrets::DOTFILE,
        _ if is(".netrc .pgpass") || path.split('/').any(|it| it == ".gnupg") => &secrets::DOTFILE,
        _ if is_dotenv(name) || is(".env") => &secrets::DOTENV,
        "etc" if is("shadow shadow- gshadow") => &secrets::ANY_READER,
        "ssh" if name.starts_with("ssh_host_") && name.ends_with("_key") => &secrets::ANY_READER,
        _ if name == ".kube" => &secrets::DOTFILE,
        _ if path.contains("/.aws/sso/")
            || (path.contains("/run/secrets/") && !is_among(name, "ca.crt namespace")) =>
        {
            &secrets::ANY_READER
        }
        "gh" if is("hosts.yml") => &secrets::ANY_READER,
        ".cargo" | ".gem" | "gcloud" | ".azure"
            if name.contains("credentials") || name.contains("oken") =>
        {
            &secrets::ANY_READER
        }
        _ if name == "environ" && path.starts_with("/proc/") => &secrets::ANY_READER,
        _ if name == ".npmrc" && path.starts_with('/') && path.matches('/').count() <= 3 => {
            &secrets::ANY_READER
        }
        _ if is_among(
            name,
            ".git-credentials .pypirc .vault-token .my.cnf credentials.json .credentials.json terraform.tfstate credentials.tfrc.json",
        ) =>
        {
            &secrets::ANY_READER
        }
        _ if is_among(extension, "p12 pfx ppk") => &secrets::ANY_READER,
        _ if (extension == "key"
            || (extension == "pem" && (name.contains("key") || name.contains("priv"))))
            && !name.contains("pub") =>
        {
            &secrets::ANY_READER
        }
        _ => return None,
    })
}
