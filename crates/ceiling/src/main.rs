//! The parts of `scripts/bench` for which Python is too slow. All addresses are on loopback.
//!
//! A ceiling does the least that a destination needs, with none of the product's code.

mod delay;
mod files;
mod http;
mod mysql;
mod pull;

use std::error::Error;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{env, fs, io};

const USAGE: &str = "usage: bench-ceiling
    pull PORT STREAM CONSUMER               pulls and acknowledges until it is stopped
    files FOLDER SAMPLE COUNT sync|nosync   writes copies of a file, and prints the seconds
    mysql PORT USER:PASSWORD CONNECTIONS    writes bench.events again, and prints the seconds
    send PORT REQUESTS COUNT CONNECTIONS    sends a file's HTTP requests, and prints the seconds
    receive PORT DELAY_MS                   answers HTTP requests
    delay PORT TO_PORT ROUND_TRIP_MS        passes connections on, late";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let millis = |text: &str| text.parse().map(Duration::from_millis);
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["pull", port, stream, consumer] => pull::run(port.parse()?, stream, consumer)?,
        ["files", folder, sample, count, mode @ ("sync" | "nosync")] => {
            let (content, count) = (fs::read(sample)?, count.parse()?);
            print_seconds(|| files::write(folder.as_ref(), &content, count, mode == "sync"))?;
        }
        ["mysql", port, login, connections] => {
            let took = mysql::rewrite(port.parse()?, login, connections.parse()?)?;
            println!("{}", took.as_secs_f64());
        }
        ["send", port, requests, count, connections] => {
            let requests = http::split(&fs::read(requests)?)?;
            let (port, count, connections) = (port.parse()?, count.parse()?, connections.parse()?);
            print_seconds(|| http::send(port, &requests, count, connections))?;
        }
        ["receive", port, delay] => http::receive(port.parse()?, millis(delay)?)?,
        ["delay", port, to, trip] => delay::run(port.parse()?, to.parse()?, millis(trip)? / 2)?,
        _ => {
            eprintln!("{USAGE}");
            std::process::exit(2);
        }
    }
    Ok(())
}

fn print_seconds(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let started = Instant::now();
    work()?;
    println!("{}", started.elapsed().as_secs_f64());
    Ok(())
}

fn connect(port: u16) -> io::Result<TcpStream> {
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

/// Gives each connection a thread. A connection's failure ends only that connection.
fn serve(port: u16, talk: impl Fn(&TcpStream) -> io::Result<()> + Sync) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    std::thread::scope(|threads| {
        loop {
            let (socket, talk) = (listener.accept()?.0, &talk);
            socket.set_nodelay(true)?;
            threads.spawn(move || talk(&socket));
        }
    })
}

/// Calls `work` with each number below `count`, on threads of their own.
fn side_by_side(count: usize, work: impl Fn(usize) -> io::Result<()> + Sync) -> io::Result<()> {
    std::thread::scope(|threads| {
        let work = &work;
        let started: Vec<_> = (0..count)
            .map(|number| threads.spawn(move || work(number)))
            .collect();
        started
            .into_iter()
            .try_for_each(|thread| thread.join().expect("a thread panicked"))
    })
}
