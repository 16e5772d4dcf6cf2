//! What a request says, in Markdown. Text from people or the cluster stands only in code, where a forge finds no link,
//! mention or command.

use std::collections::BTreeSet;

use plimsoll_changes::{Item, fields};
use plimsoll_git::forge::RequestText;
use plimsoll_model::{Amount, ItemState, Outcome, Prices, format};

use super::record::{Group, ItemKey, Request, Stage};
use super::waiting::Waiting;

/// GitHub takes 65,536 characters.
const MOST_BYTES: usize = 60_000;

fn one_line(text: &str) -> String {
    format!("{:.600}", text.replace('`', "'").replace(char::is_control, " "))
}

fn code(text: impl ToString) -> String {
    format!("`{}`", one_line(&text.to_string()))
}

fn block(lines: impl IntoIterator<Item = String>) -> String {
    let lines: String = lines.into_iter().map(|line| format!("- {}\n", one_line(&line))).collect();
    format!("```text\n{lines}```\n")
}

/// A title has no code, so it gets only the characters of Kubernetes' names.
fn name(text: &str) -> String {
    format!("{:.120}", text.replace(|c: char| !c.is_ascii_alphanumeric() && !" -./".contains(c), "-"))
}

pub fn title(group: &Group, items: &BTreeSet<ItemKey>) -> String {
    let subject = match items.first() {
        Some(only) if items.len() == 1 => name(&only.workload.to_string()),
        _ => format!("{} of {}", format::count(items.len(), "workload"), name(&group.team)),
    };
    match group.undoes {
        Some(_) => format!("Revert the right-sizing of {subject}"),
        None => format!("Right-size {subject}"),
    }
}

fn change_link(base_url: &str, id: u64) -> String {
    format!("[change {id}]({base_url}/changes/{id})")
}

/// As many whole parts as fit.
fn within_limit(mut text: String, parts: impl Iterator<Item = String>) -> String {
    for part in parts {
        if text.len() + part.len() > MOST_BYTES {
            return text + "\nThe rest does not fit here. Plimsoll has it.\n";
        }
        text += &part;
    }
    text
}

pub struct Page<'a> {
    pub base_url: &'a str,
    pub prices: Prices,
}

impl Page<'_> {
    /// `waiting` are all of the team's items, in the request or not.
    pub fn request(&self, request: &Request, waiting: &[&Waiting]) -> RequestText {
        let items = &request.content.items;
        let inside: Vec<_> = waiting.iter().filter(|one| one.is_due && items.contains(&one.key)).collect();
        let mut body = self.worth(inside.iter().map(|one| one.item.freed).sum());
        body += " After the merge, Plimsoll verifies the pods and adds the result here. Closing this withdraws it.\n";
        if request.stage == Stage::TakenOver {
            body += "\n**Someone else has committed to this branch, so Plimsoll no longer updates it.**\n";
        }
        for key in items {
            let later = waiting.iter().rfind(|one| one.key.workload == key.workload && one.key.change > key.change);
            let warning = match later {
                Some(later) => format!("has newer values in {}", change_link(self.base_url, later.key.change)),
                None if inside.iter().any(|one| one.key == *key) => continue,
                None => format!("no longer awaits this request: see {}", change_link(self.base_url, key.change)),
            };
            body += &format!("\n**Take care:** {} {warning}.\n", code(&key.workload));
        }
        let body = within_limit(body, inside.iter().map(|one| self.section(one)));
        RequestText { title: title(&request.group, items), body }
    }

    fn worth(&self, freed: Amount) -> String {
        let worth = self.prices.per_month(freed);
        let money = format::money(worth.abs(), &self.prices.currency);
        let verb = if worth < 0.0 { "adds" } else { "frees" };
        format!("This {verb} requests worth {} a month: {}.", code(money), format::freed(freed))
    }

    fn section(&self, Waiting { item, change, .. }: &Waiting) -> String {
        let review = match &change.approver {
            Some(approver) => format!("approved by {}", code(approver)),
            None => "and approved by this merge".into(),
        };
        let link = change_link(self.base_url, change.id);
        let [before, after] = fields::describe(item);
        let mut text = format!("\n### {}\n\n", code(&item.workload));
        text += &format!("From {link}, proposed by {}, {review}.\n\n", code(&change.author));
        text += &format!("- Now: {}\n- New: {}\n- {}\n", code(before), code(after), self.worth(item.freed));
        for warning in item.checks.iter().filter(|review| review.outcome >= Outcome::Warn) {
            text += &format!("- **{}:** {}\n", warning.outcome.label(), code(&warning.message));
        }
        let checks =
            item.checks.iter().map(|one| format!("{}, {}: {}", one.check.label(), one.outcome.label(), one.message));
        let of_containers =
            item.edits().flat_map(|edit| edit.evidence.iter().map(|line| format!("{}: {line}", edit.container)));
        let evidence = item.hpa().map(|edit| edit.evidence.clone()).into_iter().chain(of_containers);
        text += "\n<details><summary>Evidence and checks</summary>\n\n";
        text + &block(evidence.chain([item.disruption.summary.clone()])) + "\n" + &block(checks) + "\n</details>\n"
    }
}

/// An item is `None` where no approved change has it.
pub fn result(items: &[(ItemKey, Option<Item>)], base_url: &str) -> String {
    let is_verified = |item: &Item| item.state == ItemState::Verified;
    let heading = match items.iter().all(|(_, item)| item.as_ref().is_some_and(is_verified)) {
        true => "**Verified on the pods.**\n\n",
        false => "**Not all of this is verified.** A change's page has its undo.\n\n",
    };
    let line = |(key, item): &(ItemKey, Option<Item>)| {
        let outcome = match item {
            Some(item) if item.note.is_empty() => format!("{}.", item.state.label()),
            Some(item) => format!("{}. {}", item.state.label(), code(&item.note)),
            None => {
                "Merged though it was withdrawn or not approved, so Plimsoll neither verifies nor undoes it.".into()
            }
        };
        format!("- {} of {}: {outcome}\n", code(&key.workload), change_link(base_url, key.change))
    };
    within_limit(heading.into(), items.iter().map(line))
}

#[cfg(test)]
mod tests {
    use plimsoll_model::WorkloadId;

    use super::*;

    #[test]
    fn text_from_the_cluster_cannot_leave_its_code_or_begin_a_line() {
        let odd = "a`\n```\n/merge @all fixes #1 <b>";
        assert_eq!(code(odd), "`a' ''' /merge @all fixes #1 <b>`");
        assert_eq!(block([odd.to_owned()]), "```text\n- a' ''' /merge @all fixes #1 <b>\n```\n");
        let key = ItemKey { workload: WorkloadId::new("shop", "Job", "@all#1"), change: 1 };
        let group = Group { base: String::new(), team: "shop".into(), undoes: None };
        assert_eq!(title(&group, &[key].into()), "Right-size Job shop/-all-1");
    }

    #[test]
    fn a_long_text_ends_at_a_whole_part_and_says_so() {
        let text = within_limit(String::new(), std::iter::repeat_n("x".repeat(25_000), 3));
        assert_eq!((text.matches('x').count(), text.ends_with("Plimsoll has it.\n")), (50_000, true));
    }
}
