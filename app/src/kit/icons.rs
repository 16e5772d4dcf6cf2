use leptos::prelude::*;

#[derive(Clone, Copy)]
pub enum Icon {
    Mark,
    Gauge,
    Boxes,
    Layers,
    Pulse,
    Sliders,
    Contrast,
    Download,
    Search,
    Clock,
    Lock,
    Alert,
    Tray,
    Diff,
    Page,
    List,
    Person,
    Leave,
    Share,
    Flask,
    Rack,
    Steps,
    Chip,
    Coin,
    Falling,
    Moon,
}

/// Decorative: the text beside an icon carries its meaning.
pub fn icon(icon: Icon) -> AnyView {
    let outline = match icon {
        Icon::Mark => "M12 5a7 7 0 1 0 0 14a7 7 0 0 0 0-14M1 12h22",
        Icon::Gauge => "M4.5 19a9 9 0 1 1 15 0M12 14l4-5",
        Icon::Boxes => "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
        Icon::Layers => "M12 4l9 4.5-9 4.5-9-4.5zM3 15l9 4.5 9-4.5",
        Icon::Pulse => "M3 12h4l3-7 4 14 3-7h4",
        Icon::Sliders => "M4 7h16M4 17h16M9 4v6M15 14v6",
        Icon::Contrast => "M12 4a8 8 0 1 0 0 16a8 8 0 0 0 0-16v16M12 9h7M12 15h7",
        Icon::Download => "M12 4v11M7 11l5 5 5-5M5 20h14",
        Icon::Search => "M10.5 4a6.5 6.5 0 1 0 0 13a6.5 6.5 0 0 0 0-13M15.5 15.5L20 20",
        Icon::Clock => "M12 4a8 8 0 1 0 0 16a8 8 0 0 0 0-16M12 8v4l3 2",
        Icon::Lock => "M6 11h12v9H6zM9 11V7a3 3 0 0 1 6 0v4",
        Icon::Alert => "M12 4l9 16H3zM12 10v4M12 17v.1",
        Icon::Diff => "M12 4v10M7 9h10M7 19h10",
        Icon::Page => "M6 3h8l4 4v14H6zM9 12h6M9 16h6",
        Icon::List => "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1",
        Icon::Person => "M12 4a4 4 0 1 0 0 8a4 4 0 0 0 0-8M5 20a7 5 0 0 1 14 0",
        Icon::Leave => "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
        Icon::Share => "M12 15V4M8 8l4-4 4 4M5 13v7h14v-7",
        Icon::Flask => "M9 4h6M10 4v6l-5 10h14l-5-10V4M8 15h8",
        Icon::Rack => "M4 5h16v6H4zM4 13h16v6H4zM7 8h1M7 16h1",
        Icon::Chip => "M7 7h10v10H7zM10 3v4M14 3v4M10 17v4M14 17v4M3 10h4M3 14h4M17 10h4M17 14h4",
        Icon::Coin => "M3 7h18v10H3zM12 10a2 2 0 1 0 0 4a2 2 0 0 0 0-4M6 12h.1M18 12h.1",
        Icon::Falling => "M3 7l6 6 4-4 8 8M21 12v5h-5",
        Icon::Moon => "M20 14a8 8 0 1 1-10-10a7 7 0 0 0 10 10",
        Icon::Steps => "M3 6h6v6h6v6h6",
        Icon::Tray => "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5",
    };
    view! {
        <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
            <path d=outline />
        </svg>
    }
    .into_any()
}
