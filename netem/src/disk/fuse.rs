//! The FUSE wire format (fuse(4), linux/fuse.h), read and written without blocking, so that one
//! event loop can both serve files and answer syncs on time.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, IoSlice, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use bytes::{Buf, BufMut};
use nix::sys::statvfs::Statvfs;

const MAX_WRITE_BYTES: u32 = 128 << 10;
/// The kernel refuses a buffer with no room for the largest write and its headers.
pub(super) const BUFFER_BYTES: usize = MAX_WRITE_BYTES as usize + 4096;
/// How long the kernel may trust a name or its attributes, which only a change from outside the
/// node can make stale.
const CACHE_SECONDS: u64 = 1;

pub(super) mod opcode {
    macro_rules! opcodes {
        ($($name:ident = $number:literal),*) => { $(pub(crate) const $name: u32 = $number;)* };
    }
    opcodes! {
        LOOKUP = 1, FORGET = 2, GETATTR = 3, SETATTR = 4, READLINK = 5, SYMLINK = 6, MKNOD = 8,
        MKDIR = 9, UNLINK = 10, RMDIR = 11, RENAME = 12, LINK = 13, OPEN = 14, READ = 15,
        WRITE = 16, STATFS = 17, RELEASE = 18, FSYNC = 20, INIT = 26, OPENDIR = 27, READDIR = 28,
        RELEASEDIR = 29, FSYNCDIR = 30, CREATE = 35, INTERRUPT = 36, BATCH_FORGET = 42,
        FALLOCATE = 43, RENAME2 = 45
    }
}

pub(super) struct Request<'a> {
    pub(super) opcode: u32,
    pub(super) id: u64,
    pub(super) inode: u64,
    /// The caller, as the node's PID namespace numbers it.
    pub(super) thread: u32,
    /// The arguments that have not been taken yet.
    pub(super) rest: &'a [u8],
}

impl<'a> Request<'a> {
    /// `None` if none is waiting, or the file system has been unmounted.
    pub(super) fn read(mut device: &File, buffer: &'a mut [u8]) -> Option<Self> {
        let length = loop {
            match device.read(buffer) {
                // ENOENT: the caller was interrupted in between.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EINTR | libc::ENOENT)) => {}
                result => break result.ok()?,
            }
        };
        let mut it = Self { opcode: 0, id: 0, inode: 0, thread: 0, rest: &buffer[..length] };
        (it.opcode, it.id, it.inode) = (it.skip(4).u32(), it.u64(), it.u64());
        it.thread = it.skip(8).u32();
        it.skip(4);
        Some(it)
    }

    pub(super) fn skip(&mut self, bytes: usize) -> &mut Self {
        self.rest.advance(bytes);
        self
    }

    pub(super) fn u32(&mut self) -> u32 {
        self.rest.get_u32_ne()
    }

    pub(super) fn u64(&mut self) -> u64 {
        self.rest.get_u64_ne()
    }

    pub(super) fn name(&mut self) -> &'a OsStr {
        let name = self.rest.split(|&byte| byte == 0).next().unwrap_or_default();
        self.skip(name.len() + 1);
        OsStr::from_bytes(name)
    }
}

pub(super) fn reply(mut device: &File, id: u64, result: io::Result<Vec<u8>>) {
    let (error, body) = match result {
        Ok(body) => (0, body),
        Err(error) => (-error.raw_os_error().unwrap_or(libc::EIO), Vec::new()),
    };
    let mut header = Vec::with_capacity(16);
    header.put_u32_ne(16 + body.len() as u32);
    header.put_i32_ne(error);
    header.put_u64_ne(id);
    // It fails only if the file system has been unmounted.
    let _ = device.write_vectored(&[IoSlice::new(&header), IoSlice::new(&body)]);
}

/// Most replies are some 64-bit fields and then some 32-bit ones.
pub(super) fn fields(wide: &[u64], narrow: &[u32]) -> Vec<u8> {
    let wide = wide.iter().flat_map(|field| field.to_ne_bytes());
    wide.chain(narrow.iter().flat_map(|field| field.to_ne_bytes())).collect()
}

/// Asks for no write-back cache, so that every write is seen as it is made, and leaves locks to
/// the kernel.
pub(super) fn init(max_readahead: u32) -> Vec<u8> {
    const ASYNC_READ: u32 = 1;
    const BIG_WRITES: u32 = 1 << 5;
    let mut body = fields(&[], &[7, 31, max_readahead, ASYNC_READ | BIG_WRITES, 0]);
    body.put_u32_ne(MAX_WRITE_BYTES);
    body.resize(64, 0);
    body
}

/// The user and group that every file is shown to have.
#[derive(Clone, Copy)]
pub(super) struct Owner(pub(super) u32, pub(super) u32);

pub(super) fn entry(inode: u64, file: &Metadata, owner: Owner) -> Vec<u8> {
    [fields(&[inode, 0, CACHE_SECONDS, CACHE_SECONDS], &[0, 0]), stat(file, owner)].concat()
}

pub(super) fn attributes(file: &Metadata, owner: Owner) -> Vec<u8> {
    [fields(&[CACHE_SECONDS], &[0, 0]), stat(file, owner)].concat()
}

fn stat(file: &Metadata, Owner(uid, gid): Owner) -> Vec<u8> {
    let seconds = [file.atime(), file.mtime(), file.ctime()].map(i64::cast_unsigned);
    let nanos = [file.atime_nsec(), file.mtime_nsec(), file.ctime_nsec()].map(|it| it as u32);
    let rest = [file.mode(), file.nlink() as u32, uid, gid, 0, file.blksize() as u32, 0];
    let wide = [[file.ino(), file.size(), file.blocks()], seconds].concat();
    fields(&wide, &[&nanos[..], &rest].concat())
}

pub(super) fn opened(handle: u64) -> Vec<u8> {
    const KEEP_CACHE: u32 = 1 << 1;
    fields(&[handle], &[KEEP_CACHE, 0])
}

/// `next` is the offset of the entry after it. The kernel is left to look its type up.
pub(super) fn directory_entry(number: u64, next: u64, name: &OsStr) -> Vec<u8> {
    let mut entry = fields(&[number, next], &[name.len() as u32, libc::DT_UNKNOWN.into()]);
    entry.put_slice(name.as_bytes());
    entry.resize(entry.len().next_multiple_of(8), 0);
    entry
}

pub(super) fn space(disk: &Statvfs) -> Vec<u8> {
    let blocks = [disk.blocks(), disk.blocks_free(), disk.blocks_available()];
    let counts = [&blocks[..], &[disk.files(), disk.files_free()]].concat();
    let sizes = [disk.block_size(), disk.name_max(), disk.fragment_size()].map(|it| it as u32);
    let mut body = fields(&counts, &sizes);
    body.resize(80, 0);
    body
}
