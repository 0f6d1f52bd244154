// Catches panics in one thread and from another, and ends with one that it does not catch.

use std::panic;
use std::sync::atomic::{AtomicU32, Ordering};

static DROPPED: AtomicU32 = AtomicU32::new(0);

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        DROPPED.fetch_add(1, Ordering::Relaxed);
    }
}

#[no_mangle]
#[inline(never)]
pub fn ordinary_parse(number: u32) -> u32 {
    let _guard = Guard;
    assert!(number % 4 != 0);
    number
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    let mut caught = (0..20)
        .filter(|&number| panic::catch_unwind(|| ordinary_parse(number)).is_err())
        .count();
    caught += usize::from(std::thread::spawn(|| ordinary_parse(0)).join().is_err());
    println!("panics: caught {caught}, dropped {}", DROPPED.load(Ordering::Relaxed));
    ordinary_parse(0);
}
