use proptest::prelude::*;

use super::*;
use crate::sizing::tests::seeded;

/// A valid chunk in the format's widest fields. Its narrow ones are tested on a real Prometheus.
fn chunk(samples: &[Sample]) -> Vec<u8> {
    let varint =
        |value: i64| (0..9).map(|at| format!("{}{:07b}", u8::from(at < 8), value >> (7 * at) & 0x7f)).collect();
    let mut bits = format!("{:016b}", samples.len());
    let mut before = (0, 0);
    let mut step = 0;
    for (index, &(time, value)) in samples.iter().enumerate() {
        let changed = format!("11{:011b}{:064b}", 0, value.to_bits() ^ before.1);
        let parts: [String; 2] = match index {
            0 => [varint(time * 2), format!("{:064b}", value.to_bits())],
            1 => [varint(time - before.0), changed],
            _ => [format!("1111{:064b}", time - before.0 - step), changed],
        };
        bits += &parts.concat();
        step = time - before.0;
        before = (time, value.to_bits());
    }
    let byte = |bits: &[u8]| bits.iter().zip((0..8).rev()).map(|(bit, place)| (bit - b'0') << place).sum();
    bits.as_bytes().chunks(8).map(byte).collect()
}

fn minutes(values: &[f64]) -> Vec<Sample> {
    values.iter().zip(0..).map(|(&value, minute)| (300_000 + minute * 60_000, value)).collect()
}

fn in_slot_one(samples: &[Sample], function: Function, windows: Windows) -> f64 {
    Scrapes::decode([&*chunk(samples)]).unwrap().per_slot(function, windows, 1..2)[0]
}

#[test]
fn overlapping_chunks_give_each_sample_once_and_no_staleness_marker() {
    let samples = minutes(&[1.0, 2.0, 3.0, 4.0, f64::from_bits(STALE)]);
    let chunks = [chunk(&samples[1..]), chunk(&samples[..3])];
    assert_eq!(Scrapes::decode(chunks.iter().map(Vec::as_slice)).unwrap().0, samples[..4]);
}

#[test]
fn a_reset_is_no_fall_and_a_window_may_leave_out_its_start() {
    let counter = minutes(&[600.0, 660.0, 720.0, 60.0, 120.0, 300.0]);
    assert_eq!(in_slot_one(&counter, Function::Rate(300), Windows::Closed), 1.4);
    assert_eq!(in_slot_one(&counter, Function::Rate(300), Windows::LeftOpen), 1.5);
    assert_eq!(in_slot_one(&counter, Function::Burst(300), Windows::Closed), 3.0);
    let peaks =
        [Windows::Closed, Windows::LeftOpen].map(|windows| in_slot_one(&minutes(&[9.0, 1.0]), Function::Peak, windows));
    assert_eq!(peaks, [9.0, 1.0]);
    assert!(in_slot_one(&minutes(&[9.0]), Function::Rate(300), Windows::Closed).is_nan());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_cut_chunk_is_refused_and_a_garbled_one_never_panics(keep in 0..90usize, place in 0..90usize, byte: u8) {
        let mut bytes = chunk(&minutes(&[1.0, 2.5, 3.0, 0.0, 7.0]));
        prop_assert!(Scrapes::decode([&bytes[..keep]]).is_none());
        bytes[place] = byte;
        if let Some(scrapes) = Scrapes::decode([&*bytes]) {
            prop_assert_eq!(scrapes.per_slot(Function::Rate(300), Windows::Closed, 0..3).len(), 3);
        }
    }
}
