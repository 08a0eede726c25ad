//! One page that holds its data, style and scripts, and may fetch nothing.

use crate::graph::Graph;

const HEAD: &str = concat!(
    include_str!("page/page.html"),
    "<style>\n",
    include_str!("page/page.css"),
    "</style>\n",
);

const SCRIPTS: &str = concat!(
    "<script>\n/* dagre 3.1.5, https://github.com/dagrejs/dagre\n\n",
    include_str!("page/dagre/LICENSE"),
    "*/\n",
    include_str!("page/dagre/dagre.min.js"),
    "</script>\n<script type=\"module\">\n",
    include_str!("page/model.js"),
    include_str!("page/canvas.js"),
    include_str!("page/panel.js"),
    include_str!("page/page.js"),
    "</script>\n",
);

/// Renders the page. It opens with `selected` highlighted, which is a [`Graph::label`].
pub fn html(graph: &Graph, selected: Option<&str>) -> String {
    #[derive(serde::Serialize)]
    struct Data<'a> {
        graph: &'a Graph,
        selected: Option<&'a str>,
    }
    // Only `<` can end the script element. In JSON it occurs only inside strings, where it can be
    // escaped.
    let data = serde_json::to_string(&Data { graph, selected }).unwrap_or_default();
    let data = crate::printable(&data).replace('<', "\\u003c");
    format!("{HEAD}<script id=\"data\" type=\"application/json\">{data}</script>\n{SCRIPTS}")
}
