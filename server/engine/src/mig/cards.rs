//! The MIG profiles of each card, from NVIDIA's MIG user guide and `nvidia-smi mig -lgip` listings.

/// A name alone does not identify a shape: `1g.10gb` is wide on one card and narrow on another.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MigProfile {
    pub name: &'static str,
    pub compute_slices: u8,
    pub memory_slices: u8,
    /// The lowest figure that any driver reports, where one is known. It is less than the name says.
    pub usable_gib: Option<f64>,
}

#[derive(Debug, PartialEq)]
pub struct MigCard {
    /// The words that its product name has.
    pub words: &'static [&'static str],
    pub nominal_gb: u32,
    /// Smallest first; the last is the whole card.
    names: &'static [&'static str],
    /// Nought where no figure is known.
    usable_gib: &'static [f64],
}

const SEVEN_SLICES: [(u8, u8); 6] = [(1, 1), (1, 2), (2, 2), (3, 4), (4, 4), (7, 8)];
const FOUR_SLICES: [(u8, u8); 3] = [(1, 1), (2, 2), (4, 4)];

const fn card(
    words: &'static [&'static str],
    nominal_gb: u32,
    names: &'static [&'static str],
    usable_gib: &'static [f64],
) -> MigCard {
    MigCard { words, nominal_gb, names, usable_gib }
}

const OF_80: [&str; 6] = ["1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"];
const OF_94: [&str; 6] = ["1g.12gb", "1g.24gb", "2g.24gb", "3g.47gb", "4g.47gb", "7g.94gb"];
const OF_96: [&str; 6] = ["1g.12gb", "1g.24gb", "2g.24gb", "3g.48gb", "4g.48gb", "7g.96gb"];

/// The first match wins, so a name that holds another comes before it.
#[rustfmt::skip]
pub static CARDS: [MigCard; 15] = [
    card(
        &["A100", "40GB"], 40, &["1g.5gb", "1g.10gb", "2g.10gb", "3g.20gb", "4g.20gb", "7g.40gb"],
        &[4.75, 9.62, 9.62, 19.5, 19.5, 39.25]
    ),
    card(&["A100", "80GB"], 80, &OF_80, &[9.5, 19.5, 19.5, 39.25, 39.25, 78.75]),
    card(&["H100", "80GB"], 80, &OF_80, &[9.62, 19.5, 19.5, 39.25, 39.25, 79.25]),
    card(&["H100", "94GB"], 94, &OF_94, &[10.75, 21.62, 21.62, 46.12, 46.12, 92.62]),
    card(&["H100", "NVL"], 94, &OF_94, &[10.75, 21.62, 21.62, 46.12, 46.12, 92.62]),
    card(&["H100", "96GB"], 96, &OF_96, &[11.0, 23.0, 23.0, 46.5, 46.5, 93.0]),
    card(&["H100", "PCIE"], 80, &OF_80, &[9.62, 19.5, 19.5, 39.25, 39.25, 79.25]),
    card(
        &["GH200", "144G"], 144, &["1g.18gb", "1g.36gb", "2g.36gb", "3g.72gb", "4g.72gb", "7g.144gb"],
        &[17.5, 35.25, 35.25, 0.0, 0.0, 0.0]
    ),
    card(&["GH200"], 96, &OF_96, &[11.0, 23.0, 23.0, 46.5, 46.5, 93.0]),
    card(
        &["H200"], 141, &["1g.18gb", "1g.35gb", "2g.35gb", "3g.71gb", "4g.71gb", "7g.141gb"],
        &[16.0, 32.25, 32.25, 69.5, 69.5, 140.0]
    ),
    card(
        &["GB200"], 186, &["1g.23gb", "1g.47gb", "2g.47gb", "3g.93gb", "4g.93gb", "7g.186gb"],
        &[22.0, 45.5, 45.5, 0.0, 0.0, 0.0]
    ),
    card(
        &["B200"], 180, &["1g.23gb", "1g.45gb", "2g.45gb", "3g.90gb", "4g.90gb", "7g.180gb"],
        &[20.5, 44.25, 44.25, 89.5, 89.5, 178.5]
    ),
    card(&["B300"], 269, &["1g.34gb", "1g.67gb", "2g.67gb", "3g.135gb", "4g.135gb", "7g.269gb"], &[0.0; 6]),
    card(&["RTX", "PRO", "6000"], 96, &["1g.24gb", "2g.48gb", "4g.96gb"], &[23.12, 47.38, 95.0]),
    card(&["A30"], 24, &["1g.6gb", "2g.12gb", "4g.24gb"], &[5.81, 11.69, 23.44]),
];

impl MigCard {
    pub fn named(product: &str) -> Option<&'static Self> {
        let product = product.to_uppercase();
        // An RTX A3000 is no A30.
        let has = |word: &&str| {
            product
                .match_indices(word)
                .any(|(at, _)| !product[at + word.len()..].starts_with(|c: char| c.is_ascii_digit()))
        };
        CARDS.iter().find(|card| card.words.iter().all(has))
    }

    pub fn profiles(&self) -> impl DoubleEndedIterator<Item = MigProfile> {
        let shapes = if self.names.len() == SEVEN_SLICES.len() { &SEVEN_SLICES[..] } else { &FOUR_SLICES };
        shapes.iter().zip(self.names).zip(self.usable_gib).map(|((&(compute_slices, memory_slices), name), &gib)| {
            MigProfile { name, compute_slices, memory_slices, usable_gib: (gib > 0.0).then_some(gib) }
        })
    }

    /// Names vary with the driver, so this is the profile with the same compute and the nearest memory.
    pub fn shape_named(&self, name: &str) -> Option<usize> {
        let numbers = |name: &str| {
            let (compute, rest) = name.rsplit("c.").next()?.split_once("g.")?;
            Some((compute.parse::<u8>().ok()?, rest.split_once("gb")?.0.parse::<u32>().ok()?))
        };
        let (compute, gb) = numbers(name)?;
        let alike = self.profiles().enumerate().filter(|(_, profile)| profile.compute_slices == compute);
        alike
            .min_by_key(|(_, profile)| numbers(profile.name).map(|(_, size)| size.abs_diff(gb)))
            .map(|(shape, _)| shape)
    }

    /// The smallest profile that has these shares of the card's slices.
    pub fn covering(&self, compute: f64, memory: f64) -> Option<MigProfile> {
        let whole = self.profiles().next_back()?;
        let share = |part: u8, whole: u8| f64::from(part) / f64::from(whole);
        self.profiles().find(|mig_profile| {
            share(mig_profile.compute_slices, whole.compute_slices) >= compute
                && share(mig_profile.memory_slices, whole.memory_slices) >= memory
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn product_names_find_their_card_and_needs_their_profile() {
        let size = |product| MigCard::named(product).map(|card| card.nominal_gb);
        let products = [
            "NVIDIA-A100-SXM4-40GB",
            "NVIDIA H100 NVL",
            "nvidia-h200",
            "NVIDIA GH200 144G HBM3e",
            "NVIDIA-A30",
            "RTX A3000",
            "Tesla-T4",
        ];
        assert_eq!(products.map(size), [Some(40), Some(94), Some(141), Some(144), Some(24), None, None]);
        let profile = |(compute, memory)| CARDS[0].covering(compute, memory).unwrap().name;
        assert_eq!(
            [(0.1, 0.125), (0.1, 0.2), (0.2, 0.1), (0.5, 0.3), (0.1, 0.6)].map(profile),
            ["1g.5gb", "1g.10gb", "2g.10gb", "4g.20gb", "7g.40gb"]
        );
    }
}
