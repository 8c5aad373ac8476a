//! The paths of the files that the kernel knows by number. A descriptor for each would be simpler,
//! but a database has thousands of files.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;

use nix::errno::Errno;

const ROOT: u64 = 1;

/// A directory's number, and a name in it.
type Link = (u64, OsString);

pub(super) struct Inodes {
    root: PathBuf,
    inodes: HashMap<u64, Inode>,
    by_link: HashMap<Link, u64>,
    last_number: u64,
}

#[derive(Default)]
struct Inode {
    /// Empty once the file has been removed.
    links: Vec<Link>,
    /// The kernel's references.
    lookups: u64,
}

impl Inodes {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, inodes: HashMap::new(), by_link: HashMap::new(), last_number: ROOT }
    }

    pub(super) fn path(&self, inode: u64) -> io::Result<PathBuf> {
        if inode == ROOT {
            return Ok(self.root.clone());
        }
        let link = self.inodes.get(&inode).and_then(|inode| inode.links.first());
        let (parent, name) = link.ok_or(Errno::ENOENT)?;
        self.child(*parent, name)
    }

    pub(super) fn child(&self, parent: u64, name: &OsStr) -> io::Result<PathBuf> {
        Ok(self.path(parent)?.join(name))
    }

    /// The number of a file, of which the kernel takes a reference.
    pub(super) fn look_up(&mut self, parent: u64, name: &OsStr) -> u64 {
        let number = self.by_link.get(&(parent, name.to_owned())).copied().unwrap_or_else(|| {
            self.last_number += 1;
            self.link(self.last_number, parent, name);
            self.last_number
        });
        self.inodes.entry(number).or_default().lookups += 1;
        number
    }

    pub(super) fn link(&mut self, inode: u64, parent: u64, name: &OsStr) {
        self.unlink(parent, name);
        self.by_link.insert((parent, name.to_owned()), inode);
        self.inodes.entry(inode).or_default().links.push((parent, name.to_owned()));
    }

    pub(super) fn unlink(&mut self, parent: u64, name: &OsStr) -> Option<u64> {
        let (link, number) = self.by_link.remove_entry(&(parent, name.to_owned()))?;
        self.inodes.get_mut(&number)?.links.retain(|other| *other != link);
        Some(number)
    }

    pub(super) fn forget(&mut self, number: u64, lookups: u64) {
        let Some(inode) = self.inodes.get_mut(&number) else { return };
        inode.lookups = inode.lookups.saturating_sub(lookups);
        if inode.lookups == 0 {
            for link in &inode.links {
                self.by_link.remove(link);
            }
            self.inodes.remove(&number);
        }
    }
}
