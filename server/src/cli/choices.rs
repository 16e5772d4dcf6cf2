//! Flags that several commands take.

use std::str::FromStr;

use plimsoll_model::{Basis, Profile, Term};

#[derive(clap::Args)]
pub struct BasisOptions {
    /// short (1 day), medium (7 days) or long
    #[arg(long, env = "PLIMSOLL_TERM", value_parser = Term::from_str, default_value = Term::default().key())]
    term: Term,
    /// cost, or performance for more headroom
    #[arg(long, env = "PLIMSOLL_PROFILE", value_parser = Profile::from_str, default_value = Profile::default().key())]
    profile: Profile,
}

impl BasisOptions {
    pub fn basis(&self) -> Basis {
        Basis { term: self.term, profile: self.profile }
    }
}

#[derive(clap::Args)]
pub struct OutputOptions {
    /// table or json
    #[arg(short, long, env = "PLIMSOLL_OUTPUT", value_enum, ignore_case = true, default_value_t = Output::Table)]
    pub output: Output,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Output {
    Table,
    Json,
}
