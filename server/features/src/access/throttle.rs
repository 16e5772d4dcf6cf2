//! Slows the guessing of passwords.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Mutex;

use plimsoll_model::{AppError, AppResult};

const WINDOW_SECONDS: i64 = 300;

/// An account, an address, or both.
type Key = (Option<String>, Option<IpAddr>);

/// When each key's window began, and the attempts in it.
#[derive(Default)]
pub struct Throttle(Mutex<HashMap<Key, (i64, u32)>>);

/// The tightest limit is on the pair, so that one stranger cannot lock the owner out.
fn limits(name: &str, address: Option<IpAddr>) -> impl Iterator<Item = (Key, u32)> {
    let name = Some(name.to_owned());
    let by_address = address.map(|address| ((None, Some(address)), 100));
    let by_name = address.map(|_| ((name.clone(), None), 50));
    [((name, address), 5)].into_iter().chain(by_name).chain(by_address)
}

impl Throttle {
    /// Counts the attempt before it is checked, so that parallel ones cannot outrun the limit.
    pub fn admit(&self, name: &str, address: Option<IpAddr>, now: i64) -> AppResult<()> {
        let mut windows = self.0.lock().expect("counting does not panic");
        windows.retain(|_, (since, _)| now - *since < WINDOW_SECONDS);
        if limits(name, address).any(|(key, most)| windows.get(&key).is_some_and(|&(_, count)| count >= most)) {
            return Err(AppError::TooMany("Too many attempts. Try again in five minutes.".into()));
        }
        for (key, _) in limits(name, address) {
            windows.entry(key).or_insert((now, 0)).1 += 1;
        }
        Ok(())
    }

    /// Takes back an attempt that had the right password.
    pub fn refund(&self, name: &str, address: Option<IpAddr>) {
        let mut windows = self.0.lock().expect("counting does not panic");
        for (key, _) in limits(name, address) {
            windows.entry(key).and_modify(|(_, count)| *count = count.saturating_sub(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_failures_hold_one_address_back_for_five_minutes() {
        let throttle = Throttle::default();
        let [here, there] = [1, 2].map(|last| Some(IpAddr::from([10, 0, 0, last])));
        assert_eq!((0..9).filter(|_| throttle.admit("ana", here, 0).is_ok()).count(), 5);
        assert!(throttle.admit("ana", there, 0).is_ok() && throttle.admit("ben", here, 0).is_ok());
        assert!(throttle.admit("ana", here, 299).is_err() && throttle.admit("ana", here, 300).is_ok());
    }
}
