//! The set-up that runs is the one that was typed.
