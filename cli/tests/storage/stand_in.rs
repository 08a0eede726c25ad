//! A stand-in for an object store, which can fail, delay and repeat requests on cue.
//! It speaks as much of S3's protocol, which
//! Google's follows, and of Azure's as our clients use. It checks no signature.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use percent_encoding::percent_decode_str;

use crate::support::{Place, Request, Response, serve};

pub const SECRET: &str = "c2VjcmV0LW9mLXRoZS10ZXN0";
const PAGE: usize = 100;

#[derive(Default)]
pub struct State {
    /// Each with its tag.
    pub objects: BTreeMap<String, (Arc<[u8]>, usize)>,
    /// The parts that wait, by upload and then by number or name.
    pub uploads: BTreeMap<String, BTreeMap<String, Vec<u8>>>,
    /// After this many more changes, all requests are refused: to the store, the client is dead.
    pub changes_left: Option<usize>,
    /// Every how many requests one fails in passing, and every how many reads one is cut.
    pub trouble_every: Option<usize>,
    pub cut_every: Option<usize>,
    /// How many keys a page of a listing has, if not the usual number.
    pub page_keys: Option<usize>,
    /// Every change that has been asked for.
    pub changes: Vec<Request>,
    /// These arrive after so many more requests.
    pub late: Option<(usize, Vec<Request>)>,
    /// Delays requests at random, and has earlier changes arrive again among them.
    pub disorder: Option<fastrand::Rng>,
    /// The change with this position in `changes` takes effect, but is answered with this status.
    pub lost_reply: Option<(usize, u16)>,
    /// So many conditional writes are refused with 409, as if an earlier attempt were in flight. That
    /// attempt then arrives just after the client's next request.
    pub conflicts: usize,
    pub requests: usize,
    pub reads: usize,
    pub bytes_sent: usize,
    pub keys_listed: usize,
}

pub struct StandIn {
    pub url: String,
    state: Arc<Mutex<State>>,
    hook: Arc<Mutex<Option<Hook>>>,
}

type Hook = Box<dyn FnMut(&Request) + Send>;

impl StandIn {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let hook = Arc::<Mutex<Option<Hook>>>::default();
        let (shared, shared_hook) = (state.clone(), hook.clone());
        let url = serve(move |request| {
            // The hook is held while it runs, so the requests that it makes itself pass it by.
            if let Ok(mut hook) = shared_hook.try_lock() {
                hook.iter_mut().for_each(|hook| hook(request));
            }
            let delay = (shared.lock().unwrap().disorder.as_mut()).map_or(0, |it| it.u64(0..4));
            std::thread::sleep(Duration::from_millis(delay * delay));
            shared.lock().unwrap().receive(request)
        });
        Self { url, state, hook }
    }

    /// Does `work` before each such request is answered, with the number of those before it.
    pub fn before_every_request(
        &self,
        is_counted: fn(&Request) -> bool,
        work: impl Fn(usize) + Send + 'static,
    ) {
        let mut numbers = 0..;
        *self.hook.lock().unwrap() = Some(Box::new(move |request| {
            if is_counted(request) {
                numbers.next().into_iter().for_each(&work);
            }
        }));
    }

    pub fn before_request(
        &self,
        number: usize,
        is_counted: fn(&Request) -> bool,
        work: impl Fn() + Send + 'static,
    ) {
        self.before_every_request(is_counted, move |it| {
            if it == number {
                work()
            }
        });
    }

    /// Whether any were still on their way.
    pub fn deliver_late_requests(&self) -> bool {
        let mut state = self.state();
        let late = state.late.take();
        late.iter()
            .flat_map(|it| &it.1)
            .for_each(|it| drop(state.answer(it)));
        late.is_some()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn s3(&self) -> Place {
        let keys = [
            ("fs.s3a.access.key", "tester"),
            ("fs.s3a.secret.key", SECRET),
        ];
        Place::new(
            "s3a://lake/a b",
            &[keys[0], keys[1], ("fs.s3a.endpoint", &self.url)],
        )
    }

    pub fn google(&self) -> Place {
        let place = Place::new("gs://lake/a b", &[("fs.gs.storage.root.url", &self.url)]);
        let account = serde_json::json!({
            "private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": true,
        });
        place.job("account.json", &account.to_string());
        let file = place.work.path().join("account.json");
        place.with_key(
            "fs.gs.auth.service.account.json.keyfile",
            file.to_str().unwrap(),
        )
    }

    pub fn azure(&self) -> Place {
        let key = ("fs.azure.account.key.shop.dfs.core.windows.net", SECRET);
        let root = "abfss://lake@shop.dfs.core.windows.net/a b";
        Place::new(root, &[key, ("fs.azure.blob.endpoint", &self.url)])
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

fn elements<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    let starts = Vec::from_iter(xml.split(&format!("<{name}>")).skip(1));
    starts
        .iter()
        .filter_map(|it| it.split('<').next())
        .collect()
}

impl State {
    fn receive(&mut self, request: &Request) -> Response {
        let mut again = self
            .late
            .take_if(|it| it.0 == 0)
            .map_or(Vec::new(), |it| it.1);
        self.late.iter_mut().for_each(|it| it.0 -= 1);
        if let Some(random) = &mut self.disorder
            && random.u8(0..4) == 0
        {
            again.extend(random.choice(&self.changes).cloned());
        }
        again.iter().for_each(|late| drop(self.answer(late)));
        if !["GET", "HEAD"].contains(&&*request.method) {
            self.changes.push(request.clone());
        }
        if self.conflicts > 0 && request.is_conditional() {
            self.conflicts -= 1;
            self.late = Some((1, vec![request.clone()]));
            return Response::new(409, "");
        }
        let response = self.answer(request);
        let lost = self.lost_reply.take_if(|it| it.0 < self.changes.len());
        lost.map_or(response, |(_, status)| Response::new(status, ""))
    }

    fn answer(&mut self, request: &Request) -> Response {
        self.requests += 1;
        if self
            .trouble_every
            .is_some_and(|it| self.requests.is_multiple_of(it))
        {
            return Response::new(503, "");
        }
        let changes = usize::from(!["GET", "HEAD"].contains(&&*request.method));
        match &mut self.changes_left {
            Some(0) => return Response::new(400, "<Error><Code>Gone</Code></Error>"),
            Some(left) => *left -= changes,
            None => {}
        }
        let (path, query) = request
            .target
            .split_once('?')
            .unwrap_or((&request.target, ""));
        let pair = |it: &str| {
            let (name, value) = it.split_once('=').unwrap_or((it, ""));
            (name.to_owned(), decode(&value.replace('+', " ")))
        };
        let query = BTreeMap::from_iter(query.split('&').map(pair));
        let get = |name: &str| query.get(name).map(String::as_str);
        let key = decode(path.splitn(3, '/').nth(2).unwrap_or(""));
        let body = String::from_utf8_lossy(&request.body);
        let upload = get("uploadId").unwrap_or(&key).to_owned();
        match (request.method.as_str(), get("comp")) {
            ("GET", _) if key.is_empty() => self.list(&query),
            ("GET" | "HEAD", _) => self.read(request, &key),
            ("POST", _) if get("uploads").is_some() => {
                let id = format!("upload{}", self.requests);
                self.uploads.insert(id.clone(), BTreeMap::new());
                Response::new(200, format!("<R><UploadId>{id}</UploadId></R>"))
            }
            ("PUT", _) if get("uploadId").is_some() && !self.uploads.contains_key(&upload) => {
                Response::new(404, "<Error><Code>NoSuchUpload</Code></Error>")
            }
            ("PUT", _) if let Some(name) = get("partNumber").or(get("blockid")) => {
                let parts = self.uploads.entry(upload).or_default();
                parts.insert(name.into(), request.body.clone());
                Response::new(200, "").with("ETag", name)
            }
            ("PUT", Some("blocklist")) => {
                self.complete(&upload, key, elements(&body, "Uncommitted"))
            }
            ("POST", _) if get("uploadId").is_some() => {
                self.complete(&upload, key, elements(&body, "PartNumber"))
            }
            ("POST", _) if body.contains("Content-ID") => self.delete_batch(&body),
            ("POST", _) => self.delete_keys(elements(&body, "Key")),
            ("PUT", _) => match request.is_conditional() && self.objects.contains_key(&key) {
                true => Response::new(412, ""),
                false => self.store(key, &request.body),
            },
            _ if get("uploadId").is_some() => match self.uploads.remove(&upload) {
                Some(_) => Response::new(204, ""),
                None => Response::new(404, ""),
            },
            _ => self.delete_keys(vec![&key]),
        }
    }

    fn store(&mut self, key: String, bytes: &[u8]) -> Response {
        self.objects.insert(key, (bytes.into(), self.requests));
        let tag = self.requests;
        Response::new(200, format!("<R><ETag>\"{tag}\"</ETag></R>"))
            .with("ETag", format!("\"{tag}\""))
    }

    fn complete(&mut self, upload: &str, key: String, names: Vec<&str>) -> Response {
        let parts = self.uploads.remove(upload);
        match parts {
            None if !names.is_empty() => {
                Response::new(404, "<Error><Code>NoSuchUpload</Code></Error>")
            }
            _ => {
                let parts = parts.unwrap_or_default();
                self.store(
                    key,
                    &Vec::from_iter(names.iter().map(|it| &parts[*it][..])).concat(),
                )
            }
        }
    }

    fn read(&mut self, request: &Request, key: &str) -> Response {
        let Some((bytes, tag)) = self.objects.get(key) else {
            return Response::new(404, "");
        };
        let response = Response::of_file(request, bytes).with("ETag", format!("\"{tag}\""));
        let mut response = response.with("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT");
        if request.method == "GET" {
            self.reads += 1;
            self.bytes_sent += response.body.len();
            response.is_cut = self
                .cut_every
                .is_some_and(|it| self.reads.is_multiple_of(it));
        }
        response
    }

    fn delete_keys(&mut self, keys: Vec<&str>) -> Response {
        let mut answer = String::new();
        for key in keys {
            self.objects.remove(key);
            answer += &format!("<Deleted><Key>{key}</Key></Deleted>");
        }
        Response::new(200, format!("<DeleteResult>{answer}</DeleteResult>"))
    }

    /// Azure's and Google's, which differ in their paths and ids.
    fn delete_batch(&mut self, batch: &str) -> Response {
        let after = |start| batch.lines().filter_map(move |it| it.strip_prefix(start));
        let mut answer = String::new();
        for (id, line) in after("Content-ID: ").zip(after("DELETE ")) {
            let (_, key) = line
                .trim_end_matches(" HTTP/1.1")
                .split_once("/lake/")
                .unwrap();
            let status = match self.objects.remove(&decode(key.trim_start_matches("o/"))) {
                Some(_) => "202 Accepted",
                None => "404 Not Found",
            };
            let id = id.replace('<', "<response-");
            answer += &format!(
                "--b\r\nContent-Type: application/http\r\nContent-ID: {id}\r\n\r\n\
                 HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n\r\n"
            );
        }
        Response::new(202, answer + "--b--\r\n").with("Content-Type", "multipart/mixed; boundary=b")
    }

    fn list(&mut self, query: &BTreeMap<String, String>) -> Response {
        let get = |names: &[&str]| {
            names
                .iter()
                .find_map(|it| query.get(*it))
                .map(String::as_str)
        };
        let (prefix, is_azure) = (get(&["prefix"]).unwrap_or(""), get(&["comp"]).is_some());
        let after = get(&["continuation-token", "marker", "start-after"]).unwrap_or("");
        let most = get(&["max-keys", "maxresults"]).map(|it| it.parse().unwrap());
        let most = most.or(self.page_keys).unwrap_or(PAGE);
        let keys = self.objects.keys().filter(|key| key.starts_with(prefix));
        let mut names = Vec::from_iter(keys.map(|key| match key[prefix.len()..].find('/') {
            Some(at) if get(&["delimiter"]).is_some() => &key[..=prefix.len() + at],
            _ => key.as_str(),
        }));
        names.dedup();
        names.retain(|name| *name > after);
        let entry = |name: &&str| match (self.objects.get(*name), is_azure) {
            (None, false) => format!("<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>"),
            (None, true) => format!("<BlobPrefix><Name>{name}</Name></BlobPrefix>"),
            (Some((bytes, tag)), false) => format!(
                "<Contents><Key>{name}</Key><Size>{}</Size><ETag>\"{tag}\"</ETag>\
                 <LastModified>{}-01-01T00:00:00.250Z</LastModified></Contents>",
                bytes.len(),
                // A commit's marker is fresh, as it would be just after the commit.
                if name.contains("/_done-") { 2200 } else { 2026 }
            ),
            (Some((bytes, tag)), true) => format!(
                "<Blob><Name>{name}</Name><Properties><Content-Length>{}</Content-Length>\
                 <Etag>{tag}</Etag><Last-Modified>Thu, 01 Jan 2026 00:00:00 GMT</Last-Modified>\
                 <Content-Type>text/plain</Content-Type></Properties></Blob>",
                bytes.len()
            ),
        };
        let entries: String = names.iter().take(most).map(entry).collect();
        let next = |tag: &str| match names.len() > most {
            true => format!("<{tag}>{}</{tag}>", names[most - 1]),
            false => String::new(),
        };
        let answer = match is_azure {
            true => format!(
                "<R><Prefix>{prefix}</Prefix><Blobs>{entries}</Blobs>{}</R>",
                next("NextMarker")
            ),
            false => format!("<R>{entries}{}</R>", next("NextContinuationToken")),
        };
        self.keys_listed += names.len().min(most);
        Response::new(200, answer)
    }
}
