//! Warnings about gaining privileges.

rules! {
    "priv-escalation" {
        SUDO "C5.1-sudo-default" Warn, "this runs with another user's privileges", "",
            ["sudo make install", "doas id"], ["sudo -l"];
        SU "C5.2-su-root" Warn, "this becomes root", "", ["su root -c id", "su -"], ["su dana"];
        SUDOERS "C5.3-write-sudoers" Warn, "this changes who may use sudo", "",
            ["cat grant > /etc/sudoers.d/ci", "echo x | tee -a /etc/sudoers"], ["ls /etc/sudoers.d > list"];
        SETUID "C5.4-chmod-setuid" Warn, "this makes a file setuid or setgid", "",
            ["chmod u+s tool", "chmod 4755 tool"], ["chmod u+x tool", "chmod 0755 tool", "chmod u-s tool"];
        AUTHORIZED_KEYS "C5.5-append-authorized-keys" Warn, "this lets another key log in", "",
            ["echo $KEY >> ~/.ssh/authorized_keys"], ["echo $KEY >> ~/.ssh/known_hosts"];
        ACCOUNTS "C5.6-write-passwd-shadow" Warn, "this edits the system's accounts", "try `useradd`",
            ["echo a:x:9: >> /etc/group"], ["grep a /etc/group > out"];
        ADMIN_GROUP "C5.7-usermod-priv-group" Warn, "this makes a user an administrator", "",
            ["usermod -aG sudo dana", "visudo", "gpasswd -a dana wheel"], ["usermod -aG audio dana"];
    }
}
