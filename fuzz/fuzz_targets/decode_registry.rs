#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    nats_sink_properties::decoding::check_registry(input);
});
