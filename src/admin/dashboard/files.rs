//! The page's own files, which hold no data and are all that is served without a token.

use axum::Router;
use axum::routing::get;
use hyper::header;

use crate::admin::http::reply::content;

/// Nothing inline, nothing from elsewhere, no frame around it, and no text ever parsed as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! page_files {
    ($($name:literal),*) => {
        &[
            ("/", include_str!("page/index.html")),
            ("/page/report.css", include_str!("../../bench/report/format/page.css")),
            $((concat!("/page/", $name), include_str!(concat!("page/", $name)))),*
        ]
    };
}

#[rustfmt::skip]
const FILES: &[(&str, &str)] = page_files![
    "icon.svg", "page.css", "address.js", "api.js", "chart.js", "dom.js", "format.js", "main.js", "monitor.js",
    "problems.js", "token.js", "widgets.js",
    "topics/actions.js", "topics/detail.js", "topics/model.js", "topics/payload.js", "topics/tree.js",
    "views/client.js", "views/clients.js", "views/groups.js", "views/nodes.js", "views/overview.js",
    "views/realms.js", "views/timeline.js", "views/topics.js", "views/trace.js", "views/why.js"
];

pub(in crate::admin) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let headers = [(header::CONTENT_SECURITY_POLICY, POLICY), (header::REFERRER_POLICY, "no-referrer")];
    let mut router = Router::new();
    for &(path, text) in FILES {
        let kind = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        let headers = headers.clone();
        router = router.route(path, get(async move || (headers, content(kind, text))));
    }
    router
}
