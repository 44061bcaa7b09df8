//! Rules for agents' Write and Edit calls.

rules! {
    "file-write" {
        GUARDED "C14.1-write-guarded-file" Deny, "this file is masked or protected", "`sbx why` says by which rule",
            [".env"], ["src/env.rs"];
        SENSITIVE "C14.2-write-sensitive-file" Deny, "this file holds credentials, or is run by a shell or the system", "",
            ["~/.ssh/config", "../.zshrc", "/etc/hosts"], ["docs/.zshrc"];
        OUTSIDE "C14.3-write-outside-root" Ask, "this file is outside the root", "", ["../notes.md"], ["/tmp/notes.md"];
    }
}
