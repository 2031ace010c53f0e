"""What every service needs: the FastStream app, claims on work, Claude, the workbench and source trees."""
