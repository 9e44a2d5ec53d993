"""The intermediate form. Every protocol is read into it and written from it, so none needs to know another."""
