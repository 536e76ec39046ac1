//! The workloads on tokio: `tokio WORKLOAD [N [K]]`, with a thread for each CPU that it may use.
use std::future::Future;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, Mutex, Semaphore};
use tokio::task::JoinHandle;

const SLEEPS: usize = 10;
const RESPONSE: &[u8] =
    b"HTTP/1.1 200 OK\r\nContent-Length: 13\r\nContent-Type: text/plain\r\n\r\nHello, World!";
static COUNT: AtomicU64 = AtomicU64::new(0);

fn report(metric: &str, value: f64) {
    println!("{metric} {value:.4}");
}

fn report_per_op(t0: Instant, n: u64) {
    report("time", t0.elapsed().as_nanos() as f64 / n as f64);
}

fn percentile(mut ns: Vec<i64>, percent: usize) -> f64 {
    ns.sort_unstable();
    ns[ns.len() * percent / 100] as f64
}

fn status_bytes(key: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.split(key).nth(1).unwrap().split_whitespace().next().unwrap();
    kib.parse::<f64>().unwrap() * 1024.0
}

fn cpu_ns() -> i64 {
    let mut t = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut t) };
    t.tv_sec * 1_000_000_000 + t.tv_nsec
}

fn pin(cpu: usize) {
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        libc::sched_setaffinity(0, std::mem::size_of_val(&set), &set);
    }
}

fn runtime() -> Runtime {
    match std::thread::available_parallelism().unwrap().get() {
        1 => Builder::new_current_thread().enable_all().build(),
        n => Builder::new_multi_thread().worker_threads(n).enable_all().build(),
    }
    .unwrap()
}

/// One worker on CPU 0; the caller moves to CPU 1.
fn foreign_pool() -> Runtime {
    let rt = Builder::new_multi_thread()
        .worker_threads(1)
        .on_thread_start(|| pin(0))
        .enable_all()
        .build();
    pin(1);
    rt.unwrap()
}

/// Runs `f` as a task (not on the blocked main thread).
fn run<T: Send + 'static>(f: impl Future<Output = T> + Send + 'static) -> T {
    let rt = Box::leak(Box::new(runtime()));
    rt.block_on(rt.spawn(f)).unwrap()
}

fn timed(n: u64, f: impl Future<Output = ()> + Send + 'static) {
    let t0 = Instant::now();
    run(f);
    report_per_op(t0, n);
}

async fn group<F: Future<Output = ()> + Send + 'static>(count: u64, f: impl Fn(u64) -> F) {
    let tasks: Vec<_> = (0..count).map(|i| tokio::spawn(f(i))).collect();
    for t in tasks {
        t.await.unwrap();
    }
}

/// tokio has no unbuffered channel: capacity 1.
fn ping_pong(n: u64) -> (impl Future<Output = ()>, impl Future<Output = ()>) {
    let ((atx, mut arx), (btx, mut brx)) = (mpsc::channel(1), mpsc::channel(1));
    let ping = async move {
        for i in 0..n {
            atx.send(i).await.unwrap();
            assert_eq!(brx.recv().await, Some(i));
        }
    };
    let pong = async move {
        while let Some(v) = arx.recv().await {
            btx.send(v).await.unwrap();
        }
    };
    (ping, pong)
}

/// tokio has no MPMC channel: the consumers share the receiver under a mutex.
async fn mpmc(n: u64, k: u64) {
    let (tx, rx) = mpsc::channel(1024);
    let rx = Arc::new(Mutex::new(rx));
    group(2 * k, move |id| {
        let (tx, rx) = (tx.clone(), rx.clone());
        async move {
            let mut sum = 0;
            for i in 0..n / k {
                if id & 1 == 1 {
                    sum += rx.lock().await.recv().await.unwrap();
                } else {
                    tx.send(i).await.unwrap();
                }
            }
            COUNT.fetch_add(sum, SeqCst);
        }
    })
    .await;
    assert_eq!(COUNT.load(SeqCst), n * (n / k - 1) / 2);
}

/// tokio advises std's mutex where the lock is not held across an await.
async fn mutex(n: u64, k: u64) {
    static COUNTER: std::sync::Mutex<u64> = std::sync::Mutex::new(0);
    group(k, move |_| async move {
        for _ in 0..n / k {
            *COUNTER.lock().unwrap() += 1;
        }
    })
    .await;
    assert_eq!(*COUNTER.lock().unwrap(), n);
}

fn submit(n: u64) {
    let rt = foreign_pool();
    let t0 = Instant::now();
    for _ in 0..n {
        rt.spawn(async { COUNT.fetch_add(1, SeqCst) });
    }
    while COUNT.load(SeqCst) < n {
        std::thread::sleep(Duration::from_micros(100));
    }
    report_per_op(t0, n);
}

fn wake(n: u64) {
    let rt = foreign_pool();
    let sample = |_| {
        std::thread::sleep(Duration::from_millis(2));
        let t0 = Instant::now();
        rt.spawn(async move { COUNT.store(t0.elapsed().as_nanos() as u64, SeqCst) });
        while COUNT.load(SeqCst) == 0 {}
        COUNT.swap(0, SeqCst) as i64
    };
    report("p50", percentile((0..n).map(sample).collect(), 50) / 1e3);
}

fn skynet(first: u64, size: u64) -> JoinHandle<u64> {
    tokio::spawn(async move {
        if size == 1 {
            return first;
        }
        let children: Vec<_> =
            (0..10).map(|i| skynet(first + i * (size / 10), size / 10)).collect();
        let mut sum = 0;
        for c in children {
            sum += c.await.unwrap();
        }
        sum
    })
}

async fn until_parked(n: u64) {
    while COUNT.load(SeqCst) < n {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

async fn timers(n: u64) {
    let gate: &'static Semaphore = Box::leak(Box::new(Semaphore::new(0)));
    let sleeper = move |id: u64| async move {
        let (mut late, mut seed) = ([0; SLEEPS], (id as u32).wrapping_mul(2654435761));
        COUNT.fetch_add(1, SeqCst);
        let _ = gate.acquire().await;
        for slot in &mut late {
            seed = seed.wrapping_mul(1664525).wrapping_add(1013904223);
            let due = Instant::now() + Duration::from_millis(1 + (seed >> 8) as u64 % 100);
            tokio::time::sleep_until(due.into()).await;
            *slot = due.elapsed().as_nanos() as i64;
        }
        late
    };
    let tasks: Vec<_> = (0..n).map(|id| tokio::spawn(sleeper(id))).collect();
    until_parked(n).await;
    let mut late = vec![1; n as usize * SLEEPS];
    let cpu0 = cpu_ns();
    gate.close();
    for (t, out) in tasks.into_iter().zip(late.chunks_mut(SLEEPS)) {
        out.copy_from_slice(&t.await.unwrap());
    }
    report("cpu", (cpu_ns() - cpu0) as f64 / late.len() as f64);
    report("p99", percentile(late, 99) / 1e6);
}

async fn memory(n: u64) {
    let gate: &'static Semaphore = Box::leak(Box::new(Semaphore::new(0)));
    let in_use = || status_bytes("VmRSS:") + status_bytes("VmPTE:");
    let before = in_use();
    for _ in 0..n {
        tokio::spawn(async move {
            COUNT.fetch_add(1, SeqCst);
            let _ = gate.acquire().await;
        });
    }
    until_parked(n).await;
    report("bytes", (in_use() - before) / n as f64);
}

async fn http() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = socket.listen(4096).unwrap();
    println!("{}", listener.local_addr().unwrap());
    while let Ok((mut c, _)) = listener.accept().await {
        let _ = c.set_nodelay(true);
        tokio::spawn(async move {
            let (mut buf, mut state) = ([0; 2048], 0);
            while let Ok(got @ 1..) = c.read(&mut buf).await {
                for &b in &buf[..got] {
                    state = if b == b"\r\n"[state & 1] { state + 1 } else { (b == b'\r') as usize };
                    if state == 4 {
                        state = 0;
                        let _ = c.write_all(RESPONSE).await;
                    }
                }
            }
        });
    }
}

async fn yields(count: u64) {
    for _ in 0..count {
        tokio::task::yield_now().await;
    }
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let number = |i: usize| args.get(i).map_or(1, |s| s.parse::<u64>().unwrap());
    let (n, k) = (number(2), number(3));
    match args.get(1).map_or("", String::as_str) {
        "yield" => timed(n, group(k, move |_| yields(n / k))),
        "spawn" => timed(n, async move {
            for _ in 0..n / k {
                group(k, |_| async {}).await;
            }
        }),
        "join" => timed(n, async move {
            for i in 0..n {
                assert_eq!(tokio::spawn(async move { i }).await.unwrap(), i);
            }
        }),
        "blocking" => timed(n, async move {
            for i in 0..n {
                assert_eq!(tokio::task::spawn_blocking(move || i).await.unwrap(), i);
            }
        }),
        "chan" => timed(n, async move {
            let (ping, pong) = ping_pong(n);
            tokio::spawn(pong);
            ping.await;
        }),
        "chan_pinned" => {
            let (ping, pong) = ping_pong(n);
            std::thread::spawn(|| {
                pin(1);
                run(pong)
            });
            pin(0);
            timed(n, ping);
        }
        "mpmc" => timed(n, mpmc(n, k)),
        "mutex" => timed(n, mutex(n, k)),
        "submit" => submit(n),
        "wake" => wake(n),
        "skynet" => {
            let t0 = Instant::now();
            assert_eq!(run(async move { skynet(0, n).await.unwrap() }), n * (n - 1) / 2);
            report("time", t0.elapsed().as_secs_f64() * 1e3);
            report("peak", status_bytes("VmHWM:") / 1048576.0);
        }
        "timers" => run(timers(n)),
        "memory" => run(memory(n)),
        "http" => run(http()),
        _ => {
            eprintln!("usage: tokio WORKLOAD [N [K]]");
            std::process::exit(2)
        }
    }
}
