//! The parts of `scripts/bench` for which Python is too slow. All addresses are on loopback.
//!
//! A ceiling does the least that a destination needs, with none of the product's code.

mod files;
mod http;
mod mysql;
mod store;

use std::error::Error;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Instant;
use std::{env, fs, io};

const USAGE: &str = "usage: bench-ceiling
    store PORT STREAM CONSUMER COUNT FILE   pulls, appends, syncs and acknowledges until it is stopped
    files FOLDER SAMPLE COUNT               writes copies of a file, and prints the seconds
    mysql PORT USER:PASSWORD                writes bench.events again, and prints the seconds
    send PORT REQUESTS COUNT CONNECTIONS    sends a file's HTTP requests, and prints the seconds
    receive PORT                            answers HTTP requests";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["store", port, stream, consumer, count, file] => {
            let file = fs::File::create(file)?;
            store::run(port.parse()?, stream, consumer, count.parse()?, file)?;
        }
        ["files", folder, sample, count] => {
            let (content, count) = (fs::read(sample)?, count.parse()?);
            print_seconds(|| files::write(folder.as_ref(), &content, count))?;
        }
        ["mysql", port, login] => {
            println!("{}", mysql::rewrite(port.parse()?, login)?.as_secs_f64());
        }
        ["send", port, requests, count, connections] => {
            let requests = http::split(&fs::read(requests)?)?;
            let (port, count, connections) = (port.parse()?, count.parse()?, connections.parse()?);
            print_seconds(|| http::send(port, &requests, count, connections))?;
        }
        ["receive", port] => http::receive(port.parse()?)?,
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
