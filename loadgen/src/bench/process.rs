//! A server on a core of its own, and what it uses.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::ensure;

const START_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Cores {
    server: Option<usize>,
    driver: Option<usize>,
}

impl Cores {
    /// The server and the driver may both use every core.
    pub const SHARED: Self = Self { server: None, driver: None };

    /// Takes the first and the last core that are allowed, and moves this thread to the first.
    #[cfg(target_os = "linux")]
    pub fn take() -> io::Result<Self> {
        let set = rustix::thread::sched_getaffinity(None)?;
        let mut allowed = (0..rustix::thread::CpuSet::MAX_CPU).filter(|core| set.is_set(*core));
        let (driver, server) = (allowed.next().zip(allowed.next_back()))
            .ok_or_else(|| io::Error::other("a benchmark needs two cores"))?;
        pin(Some(driver)).map(|()| Self { server: Some(server), driver: Some(driver) })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn take() -> io::Result<Self> {
        Err(io::Error::other("a benchmark needs Linux, to pin the servers and read their use"))
    }
}

fn pin(core: Option<usize>) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if let Some(core) = core {
        let mut set = rustix::thread::CpuSet::new();
        set.set(core);
        rustix::thread::sched_setaffinity(None, &set)?;
    }
    Ok(())
}

/// Makes a program's path absolute, since a server runs in a folder of its own. A bare name is left
/// for PATH to find.
pub fn locate(program: &Path) -> io::Result<PathBuf> {
    let is_path = program.components().count() > 1;
    if is_path { std::path::absolute(program) } else { Ok(program.to_owned()) }
}

/// A running server. It is killed, and its folder deleted, when this is dropped.
pub struct Process {
    command: Command,
    cores: Cores,
    child: Child,
    address: SocketAddr,
    folder: TempDir,
}

impl Process {
    /// Starts a server in an empty folder. `command` makes its command line from a free port.
    pub fn start(cores: Cores, command: impl FnOnce(u16) -> Command) -> io::Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let (folder, mut command) = (tempfile::tempdir()?, command(address.port()));
        let output = fs::File::create(folder.path().join("output"))?;
        command.current_dir(folder.path()).stdout(output.try_clone()?).stderr(output);
        Ok(Self { child: spawn(&mut command, cores)?, command, cores, address, folder })
    }

    pub fn program(&self) -> &Path {
        Path::new(self.command.get_program())
    }

    /// Connects to the server, and waits for its port to open if need be.
    pub fn connect(&mut self) -> io::Result<TcpStream> {
        let began = Instant::now();
        loop {
            match TcpStream::connect(self.address) {
                Err(_) if began.elapsed() < START_TIMEOUT => {
                    ensure(self.child.try_wait()?.is_none(), || self.exit_message())?;
                    thread::sleep(Duration::from_millis(1));
                }
                connected => return connected,
            }
        }
    }

    /// Stops the server cleanly and starts it again. Returns the moment of the start.
    pub fn restart(&mut self) -> io::Result<Instant> {
        self.signal(Signal::TERM)?;
        ensure(self.child.wait()?.success(), || self.exit_message())?;
        let began = Instant::now();
        self.child = spawn(&mut self.command, self.cores)?;
        Ok(began)
    }

    /// Stops the server from running. The two servers share a core, and suspending the idle one
    /// makes each pay for its own background work.
    pub fn suspend(&self) -> io::Result<()> {
        self.signal(Signal::STOP)
    }

    pub fn resume(&self) -> io::Result<()> {
        self.signal(Signal::CONT)
    }

    /// The processor time of all the server's threads, in user space and in the kernel.
    pub fn cpu_time(&self) -> io::Result<Duration> {
        // The program's name may hold spaces. After it, utime and stime are the 12th and 13th
        // fields.
        let stat = self.read("stat")?;
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let ticks: f64 = fields.skip(11).take(2).flat_map(str::parse::<f64>).sum();
        Ok(Duration::from_secs_f64(ticks / rustix::param::clock_ticks_per_second() as f64))
    }

    /// Waits a few seconds at most for the server's background work to die down.
    pub fn settle(&self) -> io::Result<()> {
        const SAMPLE_INTERVAL: Duration = Duration::from_millis(600);
        for _ in 0..5 {
            let before = self.cpu_time()?;
            thread::sleep(SAMPLE_INTERVAL);
            if self.cpu_time()? - before < SAMPLE_INTERVAL / 4 {
                break;
            }
        }
        Ok(())
    }

    /// The server's resident memory in bytes, once it has settled.
    pub fn resident_memory(&self) -> io::Result<f64> {
        self.settle()?;
        let statm = self.read("statm")?;
        let pages = statm.split_whitespace().nth(1).unwrap_or_default().parse::<f64>();
        Ok(pages.map_err(io::Error::other)? * rustix::param::page_size() as f64)
    }

    fn read(&self, name: &str) -> io::Result<String> {
        fs::read_to_string(format!("/proc/{}/{name}", self.child.id()))
    }

    fn signal(&self, signal: Signal) -> io::Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    fn exit_message(&self) -> String {
        let output = fs::read_to_string(self.folder.path().join("output")).unwrap_or_default();
        let last_line = output.lines().next_back().unwrap_or_default();
        format!("{} has ended, saying {last_line:?}", self.program().display())
    }
}

/// Starts the server on its core. A child inherits the affinity of the thread that starts it.
fn spawn(command: &mut Command, cores: Cores) -> io::Result<Child> {
    pin(cores.server)?;
    let child = command.spawn().map_err(|error| {
        io::Error::other(format!("cannot run {}: {error}", command.get_program().display()))
    });
    pin(cores.driver).and(child)
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
