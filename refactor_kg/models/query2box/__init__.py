"""Query2Box, and the queries that it trains on."""
