//! A slow network: every byte arrives late, and bandwidth is not limited.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

pub fn run(port: u16, to_port: u16, each_way: Duration) -> io::Result<()> {
    crate::serve(port, |near| {
        let ends = [near, &crate::connect(to_port)?];
        crate::side_by_side(2, |way| carry(ends[way], ends[1 - way], each_way))
    })
}

fn carry(mut from: &TcpStream, mut to: &TcpStream, delay: Duration) -> io::Result<()> {
    let (sender, on_the_way) = mpsc::channel();
    thread::scope(|threads| {
        threads.spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer)
                && sender
                    .send((Instant::now() + delay, buffer[..length].to_vec()))
                    .is_ok()
            {}
        });
        for (due, bytes) in on_the_way {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)?;
        }
        to.shutdown(Shutdown::Write)
    })
}
