//! The host's CPU time for replays and launches, without the time spent in a mock.
//!
//! `HCQ_BENCH_DEVICES` lists the devices, with spaces between them. The default is one mock of each kind.

#[path = "../tests/radeon/tally.rs"]
#[expect(dead_code, reason = "no frame is timed here")]
mod tally;

use std::env;
use std::time::Duration;

use criterion::{Bencher, Criterion, SamplingMode, criterion_group, criterion_main};
use hcq::conformance::kernels::{self, WORDS_PER_GROUP};
use hcq::{Device, Queue, Replay};
use hcq_mock::accounting;
use nix::time::{ClockId, clock_gettime};

/// With `prompt`, a wait is one poll.
const DEVICES: &str = "mock:gfx1200,prompt mock:a630";

/// The workgroups of a long kernel.
const LONG: u32 = 2000;

fn own_cpu_time() -> Duration {
    Duration::from(clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).unwrap()) - accounting::cpu_time()
}

fn measure(bencher: &mut Bencher<'_>, mut run: impl FnMut()) {
    bencher.iter_custom(|runs| {
        let start = own_cpu_time();
        (0..runs).for_each(|_| run());
        own_cpu_time().saturating_sub(start)
    });
}

fn host(criterion: &mut Criterion) {
    accounting::start_timing();
    for name in env::var("HCQ_BENCH_DEVICES").as_deref().unwrap_or(DEVICES).split_whitespace() {
        let device = Device::open(name).unwrap();
        let mut group = criterion.benchmark_group(device.name());
        group.sampling_mode(SamplingMode::Flat).sample_size(20);
        group.warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));

        for launches in [10, 100, 1000] {
            let mut replay = Replay::new(&device, &tally::tally(device.target(), launches)).unwrap();
            group.bench_function(format!("replay {launches} kernels and wait"), |bencher| {
                measure(bencher, || replay.run().unwrap());
            });
        }

        let add = device.program(&kernels::add(device.target())).unwrap();
        // A control: while a mock emulates, the caller's caches go cold, however few the kernels are.
        let large = [(); 3].map(|()| device.buffer(4 * WORDS_PER_GROUP as u64 * LONG as u64).unwrap());
        let mut queue = device.queue();
        (0..10).for_each(|_| _ = queue.exec(&add, [LONG, 1, 1], &large));
        let mut queue = queue.bind().unwrap();
        group.bench_function("replay 10 long kernels and wait", |bencher| {
            measure(bencher, || queue.submit().and_then(|()| device.synchronize()).unwrap());
        });

        let [a, b, c] = [(); 3].map(|()| device.buffer(4 * WORDS_PER_GROUP as u64).unwrap());
        let dependent_launches = |count| -> Queue {
            let mut queue = device.queue();
            for arguments in [[&a, &b, &c], [&b, &a, &c]].into_iter().cycle().take(count) {
                queue.exec(&add, [1, 1, 1], arguments);
            }
            queue
        };
        group.bench_function("encode 100 launches", |bencher| {
            measure(bencher, || drop(dependent_launches(100).bind().unwrap()));
        });
        group.bench_function("launch and wait", |bencher| {
            measure(bencher, || dependent_launches(1).submit().and_then(|()| device.synchronize()).unwrap());
        });
    }
}

criterion_group!(benches, host);
criterion_main!(benches);
