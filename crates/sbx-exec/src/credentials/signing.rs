//! The key with which git may sign inside a run.

use std::path::{Path, PathBuf};

use sbx_fs::{path_of, read_real, resolve};
use sbx_policy::Policy;
use sbx_proxy::ssh::PublicKey;
use sbx_scan::Signing;
use serde::{Deserialize, Serialize};

use super::provisions::Provisions;
use crate::resolved::ResolvedPolicy;

#[derive(Serialize, Deserialize)]
pub(super) struct Signer {
    pub key: PublicKey,
    /// Whether the user's settings ask for every commit to be signed, and every tag.
    commits: bool,
    tags: bool,
}

impl Signer {
    /// Reads the user's settings for git, and the public key that they name.
    pub fn find(resolved: &ResolvedPolicy) -> Result<Self, String> {
        let policy = resolved.policy();
        let Signing { commits, tags, ssh_key } =
            Signing::of(policy.host(), resolved.grants.repository.as_ref());
        let named = ssh_key.ok_or("only an SSH key can be lent; set gpg.format to ssh, and user.signingKey, with `git config`")?;
        if let Some(key) =
            PublicKey::in_line(String::from_utf8_lossy(&named).trim_start_matches("key::"))
        {
            return Ok(Self { key, commits, tags });
        }
        let path = match named.strip_prefix(b"~/") {
            Some(rest) => policy.host().home().join(path_of(rest)),
            None => policy.root().join(path_of(&named)),
        };
        let missing = || {
            format!("{} has no public key beside it; name one in user.signingKey", path.display())
        };
        Ok(Self { key: public_key_of(policy, &path)?.ok_or_else(missing)?, commits, tags })
    }

    pub fn provide(&self, provisions: &mut Provisions) {
        provisions.configure_git("user.signingKey", format!("key::{}", self.key.to_line()));
        provisions.configure_git("gpg.format", "ssh");
        // A password manager's own program would not find its way out.
        provisions.configure_git("gpg.ssh.program", "ssh-keygen");
        for (key, _) in
            [("commit.gpgSign", self.commits), ("tag.gpgSign", self.tags)].iter().filter(|it| it.1)
        {
            provisions.configure_git(*key, "true");
        }
    }
}

/// The public key in the file at `path`, or in the one beside that private key.
pub(super) fn public_key_of(policy: &Policy, path: &Path) -> Result<Option<PublicKey>, String> {
    let files: [PathBuf; 2] = [sbx_fs::with_suffix(path, ".pub"), path.into()];
    if let Some(file) = files.iter().find(|it| policy.leads_through_exposed(it)) {
        return Err(format!("a run could choose the key, by writing {}; move it", file.display()));
    }
    let read = |file: &PathBuf| resolve(file).and_then(|real| read_real(&real.path, 1 << 16)).ok();
    Ok(files
        .iter()
        .filter_map(read)
        .find_map(|it| PublicKey::in_line(&String::from_utf8_lossy(&it))))
}
