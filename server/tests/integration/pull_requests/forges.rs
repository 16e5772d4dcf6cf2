//! What the rest relies on, of each forge's client.

use plimsoll_end2end::{Forges, eventually};
use plimsoll_git::checkout::Checkout;
use plimsoll_git::forge::{Credentials, FileChange, Forge, ForgeKind, RequestState, RequestText};

use super::GITEA;
use crate::support::*;

const BRANCH: &str = "plimsoll/shop-1";
const OLD: &str = "# A first line that is long enough for its base64 to be wrapped.\r\ncpu: 1\r\n";

fn files() -> [(&'static str, String); 2] {
    [("apps/web.yaml", OLD.into()), ("apps/gone.yaml", "a: b\n".into())]
}

fn with_token(kind: ForgeKind, url: &str, token: &str) -> (Forge, tempfile::NamedTempFile) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, token).unwrap();
    (Forge::new(kind, &url.parse().unwrap(), None, Credentials::TokenFile(file.path().into())).unwrap(), file)
}

fn keeps_the_contract(Forge { branches, requests }: &Forge, merge: impl Fn(u64)) {
    let text = |title: &str| RequestText { title: title.into(), body: "Why".into() };
    let number = RUNTIME.block_on(async {
        assert_eq!(branches.default_branch().await.unwrap(), "main");
        let base = branches.head("main").await.unwrap().unwrap().sha;
        let checkout = Checkout::unpack(branches.archive(&base).await.unwrap()).unwrap();
        assert_eq!(checkout.file("apps/web.yaml").unwrap().unwrap().text, OLD);
        assert!(branches.head(BRANCH).await.unwrap().is_none());
        assert_eq!(branches.request_from(BRANCH, "main").await.unwrap(), None);

        let mut changes = Vec::new();
        for (path, text) in
            [("apps/web.yaml", Some("cpu: 2\r\n")), ("apps/new.yaml", Some("é")), ("apps/gone.yaml", None)]
        {
            let version = branches.file(&base, path).await.unwrap().map(|file| file.version);
            changes.push(FileChange { path: path.into(), version, text: text.map(Into::into), is_executable: false });
        }
        assert_eq!(branches.file(&base, "apps/web.yaml").await.unwrap().unwrap().bytes, OLD.as_bytes());
        branches.create_branch(BRANCH, &base).await.unwrap();
        branches.commit(BRANCH, &base, "Title\n\nTrailer: 1\n", &changes).await.unwrap();
        let head = branches.head(BRANCH).await.unwrap().unwrap();
        assert_contains(&head.message, "Trailer: 1");
        for FileChange { path, text, .. } in &changes {
            let stored = branches.file(&head.sha, path).await.unwrap();
            assert_eq!(stored.map(|file| String::from_utf8(file.bytes).unwrap()), *text);
        }
        // As if that commit had been a person's.
        changes[0].text = Some("cpu: 3\n".into());
        assert!(branches.commit(BRANCH, &base, "Late", &changes[..1]).await.is_err());
        assert_eq!(branches.head(BRANCH).await.unwrap().unwrap().sha, head.sha);

        branches.create_branch("plimsoll/other", &head.sha).await.unwrap();
        let closed = requests.open("plimsoll/other", "main", &text("Other")).await.unwrap();
        requests.close(closed).await.unwrap();
        assert_eq!(requests.state(closed).await.unwrap(), RequestState::Closed);
        assert_eq!(branches.request_from("plimsoll/other", "main").await.unwrap(), Some(closed));

        let number = requests.open(BRANCH, "main", &text("First")).await.unwrap();
        assert!(requests.open(BRANCH, "main", &text("Again")).await.is_err());
        requests.describe(number, &text("Second")).await.unwrap();
        assert_eq!(requests.state(number).await.unwrap(), RequestState::Open);
        for comment in ["a", "b", "c", "d", "e"] {
            requests.comment(number, comment).await.unwrap();
        }
        let mut comments = requests.comments(number).await.unwrap();
        comments.sort();
        assert_eq!(comments, ["a", "b", "c", "d", "e"]);
        number
    });
    merge(number);
    RUNTIME.block_on(async {
        assert_eq!(requests.state(number).await.unwrap(), RequestState::Merged("team".into()));
        assert_eq!(branches.request_from(BRANCH, "main").await.unwrap(), Some(number));
        branches.delete_branch(BRANCH).await.unwrap();
        assert!(branches.head(BRANCH).await.unwrap().is_none());
    });
}

#[test]
fn gitea_keeps_the_contract() {
    let url = GITEA.create("contract", &files());
    let (forge, _token) = with_token(ForgeKind::Gitea, &url, &GITEA.token);
    keeps_the_contract(&forge, |number| GITEA.merge("contract", number));
    // Or a token that had lost its repository would seem to have had its request closed.
    let (forge, _token) = with_token(ForgeKind::Gitea, &format!("{url}-gone"), &GITEA.token);
    assert_contains(RUNTIME.block_on(forge.requests.state(1)).unwrap_err(), "404");
}

#[test]
fn github_keeps_the_contract_for_an_app() {
    let github = Forges::start(&files());
    let url = format!("{}/team/deploy", github.url).parse().unwrap();
    let app = |id: &str| Credentials::App { id: id.into(), key_file: github.app_key() };
    let forge = Forge::new(ForgeKind::GitHub, &url, None, app(Forges::APP)).unwrap();
    keeps_the_contract(&forge, |number| github.merge(number));
    assert_eq!(github.repository().requests[1].title, "Second");
    let stranger = Forge::new(ForgeKind::GitHub, &url, None, app("43")).unwrap();
    assert_contains(RUNTIME.block_on(stranger.branches.default_branch()).unwrap_err(), "401");
}

#[test]
fn gitlab_keeps_the_contract_in_a_subgroup() {
    let gitlab = Forges::start(&files());
    let (forge, _token) = with_token(ForgeKind::GitLab, &format!("{}/team/shop/deploy", gitlab.url), Forges::TOKEN);
    keeps_the_contract(&forge, |number| gitlab.merge(number));
    assert_eq!(gitlab.repository().requests[1].title, "Second");
}

#[test]
fn a_rate_limit_is_waited_out_and_a_new_token_is_picked_up() {
    let forges = Forges::start(&files());
    for (kind, path) in [(ForgeKind::GitHub, "team/deploy"), (ForgeKind::GitLab, "team/shop/deploy")] {
        let (forge, token) = with_token(kind, &format!("{}/{path}", forges.url), "expired");
        let ask = || RUNTIME.block_on(forge.branches.default_branch()).map_err(|error| format!("{error:#}"));
        assert!(ask().is_err_and(|error| error.contains("401") && !error.contains("expired")));
        std::fs::write(&token, Forges::TOKEN).unwrap();
        let calls = forges.repository().calls;
        forges.repository().is_limited = true;
        assert_eq!(ask(), Err("the forge's rate limit is reached".into()));
        assert_eq!(eventually("the limit is over", || ask().ok()), "main");
        assert_eq!(forges.repository().calls, calls + 2);
    }
}
