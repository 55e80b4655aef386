fn main() -> std::process::ExitCode {
    nats_sink::commands::main()
}
