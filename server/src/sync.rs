//! The atomics and the lock that the hand-written concurrent structures are made of.
//!
//! In a test build they let [`explore`] switch threads before each use. Otherwise they are the usual ones.

#[cfg(not(test))]
pub use {
    parking_lot::Mutex,
    std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64},
    std::thread::yield_now,
};

#[cfg(test)]
pub use explored::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, Mutex, explore, yield_now};

#[cfg(test)]
mod explored {
    use std::cell::Cell;
    use std::sync::Arc;
    use std::time::Duration;

    use hexrank_testkit::effort;
    use shuttle::scheduler::{PctScheduler, RandomScheduler};
    use shuttle::{Config, FailurePersistence, MaxSteps, Runner};

    thread_local! {
        /// shuttle runs all of a test's threads on one of the system's.
        static IS_EXPLORING: Cell<bool> = const { Cell::new(false) };
    }

    /// Runs `threads` on what `set_up` makes, and then `check`, under many seeded interleavings.
    pub fn explore<T: Send + Sync + 'static>(set_up: fn() -> T, threads: &[fn(&T)], check: fn(&T)) {
        let threads = threads.to_vec();
        let race = move || {
            IS_EXPLORING.set(false);
            let shared = Arc::new(set_up());
            IS_EXPLORING.set(true);
            let spawn = |&work: &fn(&T)| {
                let shared = shared.clone();
                shuttle::thread::spawn(move || work(&shared))
            };
            Vec::from_iter(threads.iter().map(spawn))
                .into_iter()
                .for_each(|thread| thread.join().unwrap());
            IS_EXPLORING.set(false);
            check(&shared);
        };
        let mut config = Config::new();
        (config.stack_size, config.max_steps) = (1 << 20, MaxSteps::FailAfter(10_000_000));
        config.failure_persistence = FailurePersistence::None;
        let (seed, count) = (effort("HEXRANK_SEED", 0), effort("HEXRANK_SCHEDULES", 200) as usize);
        // The first scheduler switches often, and the second stalls a thread for long at a few points.
        Runner::new(RandomScheduler::new_from_seed(seed, count / 2), config.clone())
            .run(race.clone());
        Runner::new(PctScheduler::new_from_seed(seed, 3, count / 2), config).run(race);
    }

    fn switch() {
        if IS_EXPLORING.get() && !std::thread::panicking() {
            shuttle::thread::sleep(Duration::ZERO);
        }
    }

    pub fn yield_now() {
        if IS_EXPLORING.get() { shuttle::thread::yield_now() } else { std::thread::yield_now() }
    }

    macro_rules! atomics {
        ($($name:ident($value:ty))*) => {$(
            #[derive(Default)]
            pub struct $name(std::sync::atomic::$name);

            impl $name {
                pub fn new(value: $value) -> Self {
                    Self(value.into())
                }
            }

            impl std::ops::Deref for $name {
                type Target = std::sync::atomic::$name;

                fn deref(&self) -> &Self::Target {
                    switch();
                    &self.0
                }
            }
        )*};
    }

    atomics!(AtomicBool(bool) AtomicI64(i64) AtomicU32(u32) AtomicU64(u64));

    #[derive(Default)]
    pub struct Mutex<T>(parking_lot::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(value.into())
        }

        pub fn try_lock(&self) -> Option<parking_lot::MutexGuard<'_, T>> {
            switch();
            self.0.try_lock()
        }

        pub fn lock(&self) -> parking_lot::MutexGuard<'_, T> {
            while IS_EXPLORING.get() {
                match self.try_lock() {
                    Some(guard) => return guard,
                    None => yield_now(),
                }
            }
            self.0.lock()
        }
    }
}
