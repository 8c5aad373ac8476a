//! Turns a panic into a value, so that it fails one seed and is reported once.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    /// `Some` while this thread is inside [`catch`].
    static MESSAGE: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// The error includes the panic's location, which only a hook can see. Other panics print as usual.
pub(super) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            MESSAGE.with_borrow_mut(|message| match message {
                Some(message) => *message = info.to_string().replace('\n', " "),
                None => usual(info),
            })
        }));
    });
    // A thread that waits for the checker's workers may run another seed meanwhile.
    let outer = MESSAGE.replace(Some(String::new()));
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    let message = MESSAGE.replace(outer).unwrap_or_default();
    result.map_err(|_| message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_gives_its_place_and_its_message() {
        let message = catch(|| panic!("entry {} is gone", 7)).unwrap_err();
        assert!(message.contains("panics.rs") && message.ends_with("entry 7 is gone"), "{message}");
        assert_eq!(catch(|| 3), Ok(3));
    }
}
