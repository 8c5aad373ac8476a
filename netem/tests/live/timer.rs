//! The timer wakes its task, and never early.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use quorumbox_netem::{Timer, now};

use crate::support::*;

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn deadlines_are_met_wherever_they_move() {
    for margin in [Duration::ZERO, Duration::from_micros(50)] {
        let mut timer = Timer::new().unwrap().with_spin(margin);
        for (first, second) in [(Duration::MAX, ms(2)), (ms(1), ms(5)), (ms(0), ms(0))] {
            let start = now();
            let _ =
                poll_fn(|cx| Poll::Ready(timer.poll_until(cx, start.saturating_add(first)))).await;
            timer.until(start + second).await;
            assert!((second..TEST_TIMEOUT).contains(&(now() - start)));
        }
    }
}
