//! Prometheus's XOR chunks: times as differences of differences, values as the bits that changed.

/// Longer than any one sample, so that a read past the end finds zeros and is caught afterwards.
const PADDING: usize = 64;
const SAME_STEP_AND_WIDTH: u64 = 0b010;

struct Bits<'a> {
    padded: &'a [u8],
    position: usize,
}

impl Bits<'_> {
    /// The next 64 bits.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let bytes = self.padded[self.position / 8..].first_chunk().expect("the padding is there");
        (u128::from_be_bytes(*bytes) << (self.position % 8) >> 64) as u64
    }

    /// From 1 to 64 bits.
    #[inline(always)]
    fn take(&mut self, count: u32) -> u64 {
        let bits = self.peek() >> (64 - count);
        self.position += count as usize;
        bits
    }

    /// Counts ones up to a zero, or up to `most`.
    #[inline(always)]
    fn prefix(&mut self, most: u32) -> u32 {
        let bytes = self.padded[self.position / 8..].first_chunk().expect("the padding is there");
        let ones = (u32::from_be_bytes(*bytes) << (self.position % 8)).leading_ones().min(most);
        self.position += (ones + 1).min(most) as usize;
        ones
    }

    fn varint(&mut self) -> u64 {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.take(8);
            value |= (byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        value
    }

    #[inline(always)]
    fn change_of_step(&mut self) -> i64 {
        match [0, 14, 17, 20, 64][self.prefix(4) as usize] {
            0 => 0,
            64 => self.take(64) as i64,
            size => {
                let bits = self.take(size) as i64;
                if bits > 1 << (size - 1) { bits - (1 << size) } else { bits }
            }
        }
    }
}

/// Gives `each` the time in milliseconds and the bits of every sample. `None` if the chunk is damaged.
pub fn decode(chunk: &[u8], mut each: impl FnMut(i64, u64)) -> Option<()> {
    let (count, body) = chunk.split_first_chunk()?;
    let padded = [body, &[0; PADDING]].concat();
    let mut bits = Bits { padded: &padded, position: 0 };
    let mut time = 0i64;
    let mut step = 0i64;
    let mut value = 0;
    let mut width = 64;
    let mut trailing = 0;
    let (mut index, count) = (0, u32::from(u16::from_be_bytes(*count)));
    while index < count {
        // Most samples keep their step, and many their value too. One look tells how many in a row do.
        let next = bits.peek();
        let mut samples = 1;
        if index == 0 {
            let zigzag = bits.varint();
            time = (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
            value = bits.take(64);
        } else if index > 1 && next >> 62 == 0 {
            samples = (next.leading_zeros() / 2).min(count - index);
            bits.position += 2 * samples as usize;
        } else if index > 1 && next >> 61 == SAME_STEP_AND_WIDTH {
            bits.position += 3;
            value ^= bits.take(width) << trailing;
        } else {
            step = if index == 1 { bits.varint() as i64 } else { step.wrapping_add(bits.change_of_step()) };
            let change = bits.prefix(2);
            if change == 2 {
                let sizes = bits.take(11) as u32;
                width = if sizes & 63 == 0 { 64 } else { sizes & 63 };
                trailing = 64u32.checked_sub((sizes >> 6) + width)?;
            }
            if change > 0 {
                value ^= bits.take(width) << trailing;
            }
        }
        let last = time.checked_add(step.checked_mul(samples.into())?)?;
        if bits.position > body.len() * 8 || !(0..1 << 48).contains(&last) {
            return None;
        }
        for _ in 0..samples {
            time += step;
            each(time, value);
        }
        index += samples;
    }
    Some(())
}
