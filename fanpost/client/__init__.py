"""The code behind the client commands: it calls the API and shows the responses."""
