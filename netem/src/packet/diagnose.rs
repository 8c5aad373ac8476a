//! Turns a failure to start the packet engine into its likely cause and a remedy.

use std::fs;

use crate::{EngineUnavailable, Error};

pub(super) const MAKE_USER_NAMESPACE: &str = "create a user namespace";
pub(super) const MAKE_VETH: &str = "create a veth pair";

pub(super) fn explain(error: &Error) -> EngineUnavailable {
    let remedy = remedy(error, |path| fs::read_to_string(path).ok());
    EngineUnavailable { reason: error.to_string(), remedy: remedy.into() }
}

fn remedy(error: &Error, read: impl Fn(&str) -> Option<String>) -> &'static str {
    let is = |path, value| read(path).is_some_and(|text| text.trim() == value);
    let failure = match error {
        Error::System { action, cause } => cause.raw_os_error().map(|code| (*action, code)),
        _ => None,
    };
    match failure {
        Some((_, libc::ENOSPC)) => {
            "the limit on namespaces is 0 or used up: raise it with \
             `sudo sysctl -w user.max_user_namespaces=15000 user.max_net_namespaces=15000`"
        }
        Some((MAKE_VETH, libc::EOPNOTSUPP)) => "load the veth driver with `sudo modprobe veth`",
        Some((MAKE_USER_NAMESPACE, libc::EINVAL)) => {
            "this needs a kernel with user namespaces, and a process that has only one thread"
        }
        Some((_, libc::EPERM | libc::EACCES)) => {
            if read("/.dockerenv").or_else(|| read("/run/.containerenv")).is_some() {
                "the container forbids namespaces: start it with \
                 `--cap-add SYS_ADMIN --cap-add NET_ADMIN --security-opt apparmor=unconfined`"
            } else if is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1") {
                "AppArmor restricts user namespaces, as on Ubuntu 24.04: allow them to this \
                 program with `quorumbox doctor --apparmor | sudo tee /etc/apparmor.d/quorumbox` \
                 and `sudo apparmor_parser -r /etc/apparmor.d/quorumbox`"
            } else if is("/proc/sys/kernel/unprivileged_userns_clone", "0") {
                "user namespaces are turned off: allow them with \
                 `sudo sysctl -w kernel.unprivileged_userns_clone=1`"
            } else {
                "a sandbox or security policy forbids namespaces: run outside it, or use the relay \
                 engine"
            }
        }
        _ => "use the relay engine",
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn each_known_cause_gets_its_own_remedy() {
        let apparmor = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
        for (action, code, file, content, expected) in [
            ("bring loopback up", libc::EPERM, apparmor, "1\n", "doctor --apparmor"),
            (MAKE_USER_NAMESPACE, libc::EPERM, apparmor, "0\n", "sandbox"),
            (MAKE_USER_NAMESPACE, libc::EPERM, "/.dockerenv", "", "--cap-add"),
            (MAKE_USER_NAMESPACE, libc::ENOSPC, apparmor, "1\n", "max_user_namespaces"),
            (MAKE_VETH, libc::EOPNOTSUPP, "/.dockerenv", "", "modprobe veth"),
        ] {
            let error = Error::System { action, cause: io::Error::from_raw_os_error(code) };
            let remedy = remedy(&error, |path| (path == file).then(|| content.into()));
            assert!(remedy.contains(expected), "{error}: {remedy}");
        }
    }
}
