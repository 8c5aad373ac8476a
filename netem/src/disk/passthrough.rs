//! A FUSE file system that passes everything but syncs to the folder that it is mounted over.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{
    DirBuilderExt, DirEntryExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink,
};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, FallocateFlags, fallocate};
use nix::sys::stat::{Mode, SFlag, UtimensatFlags, mknod, utimensat};
use nix::sys::statvfs::statvfs;
use nix::sys::time::TimeSpec;

use super::fuse::{self, Owner, Request, opcode};
use super::inodes::Inodes;
use super::unsynced::{FileId, Unsynced};

/// The files really belong to whoever runs quorumbox, so none is made set-user-id.
const PERMISSION_BITS: u32 = 0o777;

pub(super) enum Served {
    Reply(io::Result<Vec<u8>>),
    NoReply,
    /// The reply is left to the caller. A directory has no id.
    Sync(Option<FileId>),
}

/// One mount, which lasts for one life of a node.
pub(super) struct Passthrough {
    owner: Owner,
    inodes: Inodes,
    files: HashMap<u64, OpenFile>,
    /// The numbers and names in each open directory, as they were when reading began.
    listings: HashMap<u64, Vec<(u64, OsString)>>,
    last_handle: u64,
}

struct OpenFile {
    file: File,
    inode: u64,
    id: FileId,
}

impl Passthrough {
    pub(super) fn new(folder: PathBuf, owner: Owner) -> Self {
        let (files, listings) = Default::default();
        Self { owner, inodes: Inodes::new(folder), files, listings, last_handle: 0 }
    }

    pub(super) fn serve(&mut self, request: &mut Request<'_>, unsynced: &mut Unsynced) -> Served {
        match request.opcode {
            opcode::FSYNC => return Served::Sync(self.files.get(&request.u64()).map(|it| it.id)),
            opcode::FSYNCDIR => return Served::Sync(None),
            opcode::FORGET => self.inodes.forget(request.inode, request.u64()),
            opcode::BATCH_FORGET => {
                request.skip(8);
                while !request.rest.is_empty() {
                    self.inodes.forget(request.u64(), request.u64());
                }
            }
            // As on a real disk, a signal does not cut a sync short.
            opcode::INTERRUPT => {}
            _ => return Served::Reply(self.answer(request, unsynced)),
        }
        Served::NoReply
    }

    fn answer(&mut self, it: &mut Request<'_>, unsynced: &mut Unsynced) -> io::Result<Vec<u8>> {
        let inode = it.inode;
        match it.opcode {
            opcode::INIT => Ok(fuse::init(it.skip(8).u32())),
            opcode::STATFS => Ok(fuse::space(&statvfs(&self.inodes.path(inode)?)?)),
            opcode::LOOKUP => self.look_up(inode, it.name()),
            opcode::GETATTR => Ok(fuse::attributes(&self.metadata(inode)?, self.owner)),
            opcode::SETATTR => self.set_attributes(it, unsynced),
            opcode::READLINK => {
                Ok(fs::read_link(self.inodes.path(inode)?)?.into_os_string().into_vec())
            }
            opcode::SYMLINK | opcode::MKNOD | opcode::MKDIR | opcode::LINK => self.make(it),
            opcode::UNLINK | opcode::RMDIR | opcode::RENAME | opcode::RENAME2 => {
                self.remove_or_rename(it, unsynced).map(|()| Vec::new())
            }
            opcode::OPEN => {
                let writes = it.u32().cast_signed() & libc::O_ACCMODE != libc::O_RDONLY;
                // Even a writer must read, to save what it overwrites.
                let file = File::options().read(true).write(writes).open(self.inodes.path(inode)?);
                self.add_handle(inode, file?)
            }
            opcode::CREATE => {
                let (mode, name) = (it.skip(4).u32() & PERMISSION_BITS, it.skip(8).name());
                let path = self.inodes.child(inode, name)?;
                let mut options = File::options();
                let file = options.read(true).write(true).create_new(true).mode(mode).open(path)?;
                let created = self.inodes.look_up(inode, name);
                let entry = fuse::entry(created, &file.metadata()?, self.owner);
                Ok([entry, self.add_handle(created, file)?].concat())
            }
            opcode::READ | opcode::WRITE | opcode::FALLOCATE => self.transfer(it, unsynced),
            opcode::OPENDIR => {
                self.last_handle += 1;
                Ok(fuse::opened(self.last_handle))
            }
            opcode::READDIR => self.read_directory(it),
            opcode::RELEASE | opcode::RELEASEDIR => {
                let handle = it.u64();
                self.files.remove(&handle);
                self.listings.remove(&handle);
                Ok(Vec::new())
            }
            // The kernel then does without, or does the work itself, and does not ask again.
            _ => Err(Errno::ENOSYS.into()),
        }
    }

    fn look_up(&mut self, parent: u64, name: &OsStr) -> io::Result<Vec<u8>> {
        let metadata = self.inodes.child(parent, name)?.symlink_metadata()?;
        Ok(fuse::entry(self.inodes.look_up(parent, name), &metadata, self.owner))
    }

    fn metadata(&self, inode: u64) -> io::Result<Metadata> {
        self.inodes.path(inode).and_then(fs::symlink_metadata).or_else(|error| {
            // It may have been removed while it is open.
            self.files.values().find(|open| open.inode == inode).ok_or(error)?.file.metadata()
        })
    }

    fn add_handle(&mut self, inode: u64, file: File) -> io::Result<Vec<u8>> {
        self.last_handle += 1;
        let id = FileId::of(&file.metadata()?);
        self.files.insert(self.last_handle, OpenFile { file, inode, id });
        Ok(fuse::opened(self.last_handle))
    }

    fn make(&mut self, it: &mut Request<'_>) -> io::Result<Vec<u8>> {
        let parent = it.inode;
        let name;
        match it.opcode {
            opcode::SYMLINK => {
                name = it.name();
                symlink(it.name(), self.inodes.child(parent, name)?)?;
            }
            opcode::MKNOD => {
                let mode = it.u32();
                name = it.skip(12).name();
                let kind = SFlag::from_bits_truncate(mode);
                let permissions = Mode::from_bits_truncate(mode & PERMISSION_BITS);
                mknod(&self.inodes.child(parent, name)?, kind, permissions, 0)?;
            }
            opcode::MKDIR => {
                let mode = it.u32() & PERMISSION_BITS;
                name = it.skip(4).name();
                DirBuilder::new().mode(mode).create(self.inodes.child(parent, name)?)?;
            }
            _ => {
                let original = it.u64();
                name = it.name();
                fs::hard_link(self.inodes.path(original)?, self.inodes.child(parent, name)?)?;
                self.inodes.link(original, parent, name);
            }
        }
        self.look_up(parent, name)
    }

    fn remove_or_rename(
        &mut self,
        it: &mut Request<'_>,
        unsynced: &mut Unsynced,
    ) -> io::Result<()> {
        let last_link = |path: &Path| path.symlink_metadata().ok().filter(|it| it.nlink() == 1);
        let parent = it.inode;
        let removed;
        if let opcode::UNLINK | opcode::RMDIR = it.opcode {
            let name = it.name();
            let path = self.inodes.child(parent, name)?;
            removed = last_link(&path);
            if it.opcode == opcode::RMDIR { fs::remove_dir(path) } else { fs::remove_file(path) }?;
            self.inodes.unlink(parent, name);
        } else {
            let new_parent = it.u64();
            if it.opcode == opcode::RENAME2 {
                // The kernel has already checked that one.
                if it.u32() != libc::RENAME_NOREPLACE {
                    return Err(Errno::EINVAL.into());
                }
                it.skip(4);
            }
            let (name, new_name) = (it.name(), it.name());
            let target = self.inodes.child(new_parent, new_name)?;
            removed = last_link(&target);
            fs::rename(self.inodes.child(parent, name)?, target)?;
            if let Some(moved) = self.inodes.unlink(parent, name) {
                self.inodes.link(moved, new_parent, new_name);
            }
        }
        removed.iter().for_each(|file| unsynced.forget(FileId::of(file)));
        Ok(())
    }

    fn transfer(&self, it: &mut Request<'_>, unsynced: &mut Unsynced) -> io::Result<Vec<u8>> {
        let OpenFile { file, id, .. } = self.files.get(&it.u64()).ok_or(Errno::EBADF)?;
        let offset = it.u64();
        match it.opcode {
            opcode::READ => {
                let mut bytes = vec![0; it.u32() as usize];
                let length = file.read_at(&mut bytes, offset)?;
                bytes.truncate(length);
                Ok(bytes)
            }
            opcode::WRITE => {
                let bytes = it.skip(24).rest;
                unsynced.save(*id, file, offset..offset + bytes.len() as u64)?;
                file.write_all_at(bytes, offset)?;
                Ok(fuse::fields(&[], &[bytes.len() as u32, 0]))
            }
            _ => {
                let length = it.u64();
                let mode = FallocateFlags::from_bits_retain(it.u32().cast_signed());
                let erases = !(mode - FallocateFlags::FALLOC_FL_KEEP_SIZE).is_empty();
                unsynced.save(*id, file, if erases { offset..offset + length } else { 0..0 })?;
                fallocate(file, mode, offset as _, length as _)?;
                Ok(Vec::new())
            }
        }
    }

    /// A change of owner is accepted and ignored.
    fn set_attributes(&self, it: &mut Request<'_>, unsynced: &mut Unsynced) -> io::Result<Vec<u8>> {
        let given = it.u32();
        let [has_mode, has_size, has_atime, has_mtime, has_handle] =
            [0, 3, 4, 5, 6].map(|bit| given & (1 << bit) != 0);
        let (handle, size) = (it.skip(4).u64(), it.u64());
        let (seconds, nanos) = ([it.skip(8).u64(), it.u64()], [it.skip(8).u32(), it.u32()]);
        let mode = it.skip(4).u32() & PERMISSION_BITS;
        let path = || self.inodes.path(it.inode);
        if has_size {
            let file = match self.files.get(&handle).filter(|_| has_handle) {
                Some(open) => open.file.try_clone()?,
                None => File::options().read(true).write(true).open(path()?)?,
            };
            unsynced.save(FileId::of(&file.metadata()?), &file, size..u64::MAX)?;
            file.set_len(size)?;
        }
        // A file that has been removed has no use for the rest.
        if has_mode && let Ok(path) = path() {
            fs::set_permissions(path, PermissionsExt::from_mode(mode))?;
        }
        if (has_atime || has_mtime)
            && let Ok(path) = path()
        {
            let time = |is_given, which: usize| match is_given {
                true => TimeSpec::new(seconds[which] as _, nanos[which] as _),
                false => TimeSpec::UTIME_OMIT,
            };
            let (atime, mtime) = (time(has_atime, 0), time(has_mtime, 1));
            utimensat(AT_FDCWD, &path, &atime, &mtime, UtimensatFlags::NoFollowSymlink)?;
        }
        Ok(fuse::attributes(&self.metadata(it.inode)?, self.owner))
    }

    fn read_directory(&mut self, it: &mut Request<'_>) -> io::Result<Vec<u8>> {
        let (handle, offset, room) = (it.u64(), it.u64(), it.u32() as usize);
        let listing = self.listings.entry(handle).or_default();
        if offset == 0 || listing.is_empty() {
            *listing = vec![(it.inode, ".".into()), (it.inode, "..".into())];
            for entry in fs::read_dir(self.inodes.path(it.inode)?)? {
                listing.push(entry.map(|entry| (entry.ino(), entry.file_name()))?);
            }
        }
        let mut body = Vec::new();
        for ((number, name), next) in listing.iter().zip(1..).skip(offset as usize) {
            let entry = fuse::directory_entry(*number, next, name);
            if body.len() + entry.len() > room {
                break;
            }
            body.extend(entry);
        }
        Ok(body)
    }
}
