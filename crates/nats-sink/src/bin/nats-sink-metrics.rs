fn main() -> std::process::ExitCode {
    nats_sink_observe::inspect::main()
}
