use nats_sink::config::Config;

fn main() -> std::process::ExitCode {
    nats_sink_observe::share::main(|path| Config::load(path).map(|config| config.redacted()))
}
